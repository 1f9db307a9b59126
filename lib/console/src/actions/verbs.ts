import type { Subject, Verb } from "../api/types";
import { counted, words } from "../format";

export const nouns: Record<Subject, [one: string, many: string]> = {
  Delivery: ["delivery", "deliveries"],
  Timer: ["timer", "timers"],
  Actor: ["actor", "actors"],
  Run: ["run", "runs"],
  Schedule: ["schedule", "schedules"],
  Projection: ["projection", "projections"],
  DeadLetter: ["dead letter", "dead letters"],
  Peer: ["peer", "peers"],
  Store: ["store", "stores"],
};

export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export const several = (count: number, subject: Subject | undefined) =>
  subject ? counted(count, ...nouns[subject]) : counted(count, "item");

const labels: Partial<Record<Verb, string>> = {
  Retry: "Retry now",
  Accept: "Accept store",
  Skip: "Skip event",
  Backup: "Back up",
};

export const labelOf = (verb: Verb) => labels[verb] ?? words(verb);

export const pastOf: Record<Verb, string> = {
  Retry: "Retried",
  Abandon: "Abandoned",
  Resend: "Resent",
  Compensate: "Compensated",
  Accept: "Accepted the store of",
  Restart: "Restarted",
  Snapshot: "Took a snapshot of",
  Purge: "Purged",
  Signal: "Signalled",
  Cancel: "Cancelled",
  Kill: "Killed",
  Resume: "Resumed",
  Fork: "Forked",
  Pause: "Paused",
  Trigger: "Triggered",
  Requeue: "Requeued",
  Discard: "Discarded",
  Skip: "Skipped an event of",
  Rebuild: "Began to rebuild",
  CancelRebuild: "Cancelled the rebuild of",
  Backup: "Backed up",
};
