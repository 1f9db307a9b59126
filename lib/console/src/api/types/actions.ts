import type { Item, Place, Subject, Time } from "./common";
import type { RunState } from "./work";

export type Verb =
  | "Retry"
  | "Abandon"
  | "Resend"
  | "Compensate"
  | "Accept"
  | "Restart"
  | "Snapshot"
  | "Purge"
  | "Signal"
  | "Cancel"
  | "Kill"
  | "Resume"
  | "Fork"
  | "Pause"
  | "Trigger"
  | "Requeue"
  | "Discard"
  | "Skip"
  | "Rebuild"
  | "CancelRebuild"
  | "Backup";

export interface Filter {
  subject: Subject;
  kind: string;
  contains?: string;
  state?: RunState | null;
  prefix?: string | null;
}

export interface Action {
  verb: Verb;
  items?: Item[];
  filter?: Filter;
  signal?: string;
  body?: string;
  newId?: string;
  step?: string;
  note?: string;
  dryRun?: boolean;
  selection?: string;
}

export interface Failure {
  item: Item;
  code: string;
  reason: string;
}

export interface Outcome {
  consequence: string;
  destructive: boolean;
  chosen: number;
  examples: Item[];
  selection: string;
  done: number;
  failed: number;
  failures: Failure[];
  path: string;
}

export interface AuditEntry {
  number: number;
  time: Time;
  node: string;
  client: string;
  verb: Verb;
  items: Item[];
  chosen: number;
  filter: Filter | null;
  detail: string;
  note: string;
  ended: Time | null;
  done: number;
  failed: number;
  failures: Failure[];
}

export type Trouble =
  | "Retrying"
  | "Overdue"
  | "PartlyDone"
  | "PartlyCompensated"
  | "Restored"
  | "Failed"
  | "Paused"
  | "Stopped"
  | "Dead"
  | "StoreChanged";

export interface Stuck {
  item: Item;
  trouble: Trouble;
  since: Time;
  reason: string;
  attempts: number;
  nextTry: Time | null;
  what: string;
  destination: Place | null;
  count: number;
  node: string;
}

export interface StuckRow {
  stuck: Stuck;
  verbs: Verb[];
}

export interface StuckCount {
  subject: Subject;
  count: number;
  more: boolean;
  oldest: Time;
}

export interface StuckList {
  items: StuckRow[];
  next: string;
  counts: StuckCount[];
  gaps: string[];
}
