import type { Action, Failure, Item } from "../api/types";
import { count } from "../format";
import { ItemLink, ItemName } from "../ui/links";
import { Name, Prose } from "../ui/Text";
import { itemKey } from "../ui/ticks";
import { nouns, several } from "./verbs";

/** What an action is on, to follow a verb: "run checkout / o-17", or "3 deliveries". */
export function Target({
  action: { items = [], filter },
  chosen,
  linked,
}: {
  action: Pick<Action, "items" | "filter">;
  chosen: number;
  linked?: boolean;
}) {
  const subjects = new Set(filter ? [filter.subject] : items.map((item) => item.subject));
  const subject = subjects.size === 1 ? [...subjects][0] : undefined;
  const [first] = items;
  if (subject === "Store") return <>the store</>;
  const wholeQueue = subject === "DeadLetter" && !first?.part;
  if (!first || chosen !== 1 || wholeQueue) return <>{several(chosen, subject)}</>;
  return (
    <>
      {nouns[first.subject][0]} {linked ? <ItemLink item={first} /> : <ItemName item={first} />}
    </>
  );
}

export function Examples({ items, of }: { items: Item[]; of: number }) {
  return (
    <ul class="items" tabIndex={0} aria-label="Chosen">
      {items.map((item) => (
        <li key={itemKey(item)}>
          <ItemName item={item} />
        </li>
      ))}
      {of > items.length && <li class="muted">and {count(of - items.length)} more</li>}
    </ul>
  );
}

export function Failures({ failures, of }: { failures: Failure[]; of: number }) {
  return (
    <ul class="items" tabIndex={0} aria-label="Failures">
      {failures.map(({ item, code, reason }) => (
        <li key={itemKey(item)}>
          <ItemName item={item} />
          <div class="muted">
            <Name of={code} />: <Prose of={reason} />
          </div>
        </li>
      ))}
      {of > failures.length && <li class="muted">and {count(of - failures.length)} more</li>}
    </ul>
  );
}
