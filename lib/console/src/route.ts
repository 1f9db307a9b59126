// Each view, with its filters, is in the fragment: "#/run?kind=checkout&id=o-17".
import { percentDecode, queryString, type Query } from "./api/bytes";
import type { Item } from "./api/types";
import { Cell, useCell } from "./cell";

export type View =
  | "overview"
  | "stuck"
  | "workflows"
  | "run"
  | "schedules"
  | "actors"
  | "actor"
  | "delivery"
  | "queues"
  | "dead-letters"
  | "projections"
  | "audit"
  | "search";

export interface Route {
  view: string;
  params: Readonly<Partial<Record<string, string>>>;
}

function current(): Route {
  const [, view = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const pairs = [...query.matchAll(/([^&=]+)=([^&]*)/g)];
  return {
    view: view || "overview",
    params: Object.fromEntries(
      pairs.map(([, name = "", value = ""]) => [name, percentDecode(value)]),
    ),
  };
}

const route = new Cell(current());
addEventListener("hashchange", () => (route.value = current()));

export const useRoute = () => useCell(route);
export const useParams = () => useRoute().params;

export const href = (view: View, query: Query = {}) =>
  `#/${view === "overview" ? "" : view}${queryString(query)}`;

/** The present view with other parameters, from its first page unless they name another. */
export function hrefWith(changes: Query): string {
  const { view, params } = route.value;
  return href(view as View, { ...params, after: undefined, ...changes });
}

export function go(target: string) {
  location.hash = target;
}

/** Changes the view's parameters without a new entry in the history. */
export function amend(changes: Query) {
  history.replaceState(null, "", hrefWith(changes));
  route.value = current();
}

export function hrefOf({ subject, kind, id, part }: Item): string {
  switch (subject) {
    case "Delivery":
      return href("delivery", { kind, id, delivery: part });
    case "Timer":
    case "Actor":
      return href("actor", { kind, id });
    case "Run":
      return href("run", { kind, id });
    case "Schedule":
      return href("schedules", { name: id });
    case "Projection":
      return href("projections", { name: id });
    case "DeadLetter":
      return href("dead-letters", { broker: kind, queue: id });
    case "Peer":
    case "Store":
      return href("overview");
  }
}
