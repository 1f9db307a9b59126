import { useLayoutEffect, useState } from "preact/hooks";

/** A value outside the tree of components, which they can follow. */
export class Cell<T> {
  readonly #listeners = new Set<() => void>();
  #value: T;

  constructor(value: T) {
    this.#value = value;
  }

  get value() {
    return this.#value;
  }

  set value(value: T) {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of [...this.#listeners]) listener();
  }

  /** Gives the function that stops it. */
  listen(listener: () => void) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useCell<T>(cell: Cell<T>): T {
  const [, setSeen] = useState({ value: cell.value });
  useLayoutEffect(() => cell.listen(() => setSeen({ value: cell.value })), [cell]);
  return cell.value;
}
