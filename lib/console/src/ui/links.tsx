import type { Item, Place } from "../api/types";
import { href, hrefOf } from "../route";
import { isWorkflow, useKind, useSystem } from "../system";
import { Name } from "./Text";

function Path({ scope, name }: { scope: string[]; name: string }) {
  return (
    <>
      {scope.filter(Boolean).map((part, at) => (
        <span key={at} class="scope">
          <Name of={part} /> /{" "}
        </span>
      ))}
      <Name of={name} />
    </>
  );
}

export function ItemName({ item: { subject, kind, id, part } }: { item: Item }) {
  if (subject === "Store") return <>The store</>;
  return (
    <>
      <Path scope={[kind]} name={id} />
      {part && subject !== "Projection" && (
        <span class="scope">
          {" "}
          · <Name of={subject === "Delivery" ? shortDelivery(part) : part} limit={40} />
        </span>
      )}
    </>
  );
}

/** A delivery's id is a long random token and a number, so its two ends tell it from others. */
export const shortDelivery = (id: string) =>
  id.length > 16 ? `${id.slice(0, 6)}…${id.slice(-6)}` : id;

export function ItemLink({ item }: { item: Item }) {
  return (
    <a href={hrefOf(item)}>
      <ItemName item={item} />
    </a>
  );
}

/** A peer's actor has no link, since only that peer's console can show it. */
export function PlaceLink({ place: { peer, kind, id } }: { place: Place }) {
  const view = isWorkflow(useKind(kind, id)) ? "run" : "actor";
  const path = <Path scope={[peer, kind]} name={id} />;
  return peer ? (
    <span title="On a peer">{path}</span>
  ) : (
    <a href={href(view, { kind, id })}>{path}</a>
  );
}

/** "peer/kind/id" without its empty parts. An id may have slashes, so the known kinds decide. */
export function TargetLink({ target }: { target: string }) {
  const kinds = useSystem().kinds.data ?? [];
  const kind = kinds.find(
    ({ name, spawned }) => name === target || (!spawned && target.startsWith(`${name}/`)),
  );
  if (!kind) return <Name of={target} />;
  if (kind.spawned) return <PlaceLink place={{ peer: "", kind: "", id: target }} />;
  const id = target.slice(kind.name.length + 1);
  if (id) return <PlaceLink place={{ peer: "", kind: kind.name, id }} />;
  return (
    <a href={href(isWorkflow(kind) ? "workflows" : "actors", { kind: target })}>
      <Name of={target} />
    </a>
  );
}
