import { useState } from "preact/hooks";
import type { Item } from "../api/types";
import { plain } from "./Text";

export const itemKey = ({ subject, kind, id, part }: Item) =>
  JSON.stringify([subject, kind, id, part]);

export interface Ticks<T> {
  /** Those that are ticked and still listed: nothing that is out of sight is acted on. */
  rows: T[];
  items: Item[];
  nameOf: (row: T) => string;
  set: (rows: T[]) => void;
  toggle: (row: T) => void;
}

export function useTicks<T>(listed: T[], itemOf: (row: T) => Item): Ticks<T> {
  const [keys, setKeys] = useState<ReadonlySet<string>>(new Set());
  const keyOf = (row: T) => itemKey(itemOf(row));
  const rows = listed.filter((row) => keys.has(keyOf(row)));
  const set = (chosen: T[]) => setKeys(new Set(chosen.map(keyOf)));
  return {
    rows,
    items: rows.map(itemOf),
    nameOf(row) {
      const { kind, id, part } = itemOf(row);
      return plain([kind, id, part].filter(Boolean).join(" "));
    },
    set,
    toggle: (row) => set(rows.includes(row) ? rows.filter((each) => each !== row) : [...rows, row]),
  };
}
