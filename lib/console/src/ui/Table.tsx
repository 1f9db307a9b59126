import type { ComponentChildren } from "preact";
import { hrefWith, useParams } from "../route";
import type { Ticks } from "./ticks";

export interface Column<T> {
  name: string;
  /** "main" names the row, and "wide" takes the room that is left. */
  role?: "main" | "wide" | "number" | "actions";
  cell: (row: T) => ComponentChildren;
}

interface Props<T> {
  label: string;
  rows: T[];
  keyOf: (row: T) => string | number;
  columns: (Column<T> | false)[];
  ticks?: Ticks<T>;
  empty?: ComponentChildren;
}

/** In a narrow window each row becomes a block, whose cells have their columns' names. */
export function Table<T>({ label, rows, keyOf, columns, ticks, empty }: Props<T>) {
  if (rows.length === 0) return <>{empty}</>;
  const shown = columns.filter((column) => column !== false);
  const all = ticks?.rows.length === rows.length;
  return (
    <table aria-label={label}>
      <thead>
        <tr>
          {ticks && (
            <th class="tick">
              <input
                type="checkbox"
                aria-label="Select all on this page"
                checked={all}
                indeterminate={!all && ticks.rows.length > 0}
                onChange={() => ticks.set(all ? [] : rows)}
              />
            </th>
          )}
          {shown.map(({ name, role }) => (
            <th key={name} scope="col" class={role}>
              <span class={role === "actions" ? "unseen" : undefined}>{name}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {ticks && (
              <td class="tick">
                <input
                  type="checkbox"
                  aria-label={`Select ${ticks.nameOf(row)}`}
                  checked={ticks.rows.includes(row)}
                  onChange={() => ticks.toggle(row)}
                />
              </td>
            )}
            {shown.map(({ name, role, cell }) => (
              <td key={name} class={role} data-label={name}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Pager({ next, children }: { next: string; children?: ComponentChildren }) {
  const { after } = useParams();
  if (!next && !after) return null;
  return (
    <nav class="pager" aria-label="Pages">
      {after && (
        <a class="button" href={hrefWith({})}>
          First page
        </a>
      )}
      {next && (
        <a class="button" href={hrefWith({ after: next })}>
          Next page
        </a>
      )}
      {children}
    </nav>
  );
}
