import type { DeliveryState, KindView, Verb } from "../../api/types";
import { isLibrarys } from "../../system";

export const actorVerbs = (kind: KindView | undefined): Verb[] =>
  isLibrarys(kind) ? ["Restart"] : ["Restart", "Snapshot", "Purge"];

const unheld: Verb[] = ["Retry", "Abandon", "Compensate"];
const held: Verb[] = ["Resend", "Abandon", "Compensate"];

export const deliveryVerbs: Record<DeliveryState, Verb[]> = {
  Waiting: unheld,
  Sent: unheld,
  Rejected: ["Retry", "Abandon"],
  PartlyDone: held,
  PartlyCompensated: held,
  Restored: held,
};
