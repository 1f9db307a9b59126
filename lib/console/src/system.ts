// What every view may need to know of the program.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Live } from "./api/live";
import type { KindView, Overview, Session, Time } from "./api/types";
import { Cell, useCell } from "./cell";
import { millisecondsOf } from "./format";

export interface System {
  session: Session;
  overview: Live<Overview>;
  kinds: Live<KindView[]>;
}

export const SystemContext = createContext<System | undefined>(undefined);

export function useSystem(): System {
  const system = useContext(SystemContext);
  if (!system) throw new Error("a view is outside the App");
  return system;
}

export function whyActionsAreOff({ atRest, role }: Session): string | undefined {
  if (atRest)
    return "This is a store at rest. Actions are off, since only its program can take them.";
  if (role === "Reader")
    return "Your token can only read. To act, sign in with the link from “perdure admin link”.";
  return undefined;
}

export const isWorkflow = (kind: KindView | undefined) =>
  kind?.stateType === "perdure.workflow.history";
export const isLibrarys = (kind: KindView | undefined) =>
  [kind?.name, kind?.stateType].some((name) => name?.startsWith("perdure."));

export function useKind(kind: string, id: string): KindView | undefined {
  return useSystem().kinds.data?.find(
    (each) => each.spawned === !kind && each.name === (kind || id),
  );
}

// Ages are by the program's clock, since the browser's may be wrong.
let clockOffset = 0;
const seconds = new Cell(0);
setInterval(() => {
  if (!document.hidden) seconds.value += 1;
}, 1000);

export function setClock(time: Time) {
  clockOffset = millisecondsOf(time) - Date.now();
}

export function useNow(): number {
  useCell(seconds);
  return Date.now() + clockOffset;
}
