// What a signal and a fork need to be told.
import { layOut } from "../api/json";
import type { Action, AnyValue } from "../api/types";
import { plain } from "../ui/Text";

interface Props {
  action: Action;
  change: (changes: Partial<Action>) => void;
}

export const blankSignal = ({ type, json }: AnyValue) => ({
  signal: type,
  body: layOut(json).join(""),
});

export function SignalFields({ action, change, types }: Props & { types: AnyValue[] }) {
  function choose(name: string) {
    const blank = types.find(({ type }) => type === name);
    if (blank) change(blankSignal(blank));
  }
  return (
    <>
      <label>
        Signal
        <select value={action.signal} onChange={(event) => choose(event.currentTarget.value)}>
          {types.map(({ type }) => (
            <option key={type} value={type}>
              {plain(type)}
            </option>
          ))}
        </select>
      </label>
      <label>
        Body, as JSON
        <textarea
          rows={6}
          required
          autofocus
          spellcheck={false}
          value={action.body}
          onInput={(event) => change({ body: event.currentTarget.value })}
        />
      </label>
    </>
  );
}

export function ForkFields({ action, change }: Props) {
  return (
    <>
      <label>
        Id of the new run
        <input
          required
          autofocus
          spellcheck={false}
          value={action.newId}
          onInput={(event) => change({ newId: event.currentTarget.value })}
        />
      </label>
      <label>
        First step to run again, by name or number
        <input
          required
          spellcheck={false}
          value={action.step}
          onInput={(event) => change({ step: event.currentTarget.value })}
        />
      </label>
    </>
  );
}
