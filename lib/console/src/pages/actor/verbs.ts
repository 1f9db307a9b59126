import type { DeliveryState, KindView, Verb } from "../../api/types";
import { isLibrarys } from "../../system";

export const actorVerbs = (kind: KindView | undefined): Verb[] =>
  isLibrarys(kind) ? ["Restart"] : ["Restart", "Snapshot", "Purge"];

export function timerVerbs(kind: KindView | undefined, hasFailed: boolean): Verb[] {
  const retry: Verb[] = hasFailed ? ["Retry"] : [];
  return isLibrarys(kind) ? retry : [...retry, "Abandon"];
}

const unheld: Verb[] = ["Retry", "Compensate", "Abandon"];
const held: Verb[] = ["Resend", "Compensate", "Abandon"];

export const deliveryVerbs: Record<DeliveryState, Verb[]> = {
  Waiting: unheld,
  Sent: unheld,
  Rejected: ["Retry", "Abandon"],
  PartlyDone: held,
  PartlyCompensated: held,
  Restored: held,
};
