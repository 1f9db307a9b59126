import type { Verb } from "./actions";
import type { AnyValue, Place, Time } from "./common";

export interface KindView {
  name: string;
  spawned: boolean;
  stateType: string;
  hosted: boolean;
}

export interface ActorRow {
  kind: string;
  id: string;
  lastEvent: number;
  deletedUpTo: number;
  pending: boolean;
}

export type DeliveryState =
  "Waiting" | "Sent" | "Rejected" | "PartlyDone" | "PartlyCompensated" | "Restored";

export interface DeliveryView {
  id: string;
  destination: Place;
  state: DeliveryState;
  since: Time;
  attempts: number;
  nextTry: Time | null;
  reason: string;
  message: AnyValue | null;
}

export interface TimerView {
  key: string;
  due: Time;
  attempts: number;
  nextTry: Time | null;
  reason: string;
  message: AnyValue | null;
}

export type ActorPhase = "Stored" | "Loading" | "Running" | "Restarting" | "Stopping" | "Failed";

export interface ActorView {
  kind: string;
  id: string;
  phase: ActorPhase;
  node: string;
  persistent: boolean;
  reason: string;
  restarts: number;
  queuedMessages: number;
  lastEvent: number;
  deletedUpTo: number;
  snapshots: number[];
  state: AnyValue | null;
  stateAt: number;
  deliveries: DeliveryView[];
  timers: TimerView[];
  deliveryCount: number;
  timerCount: number;
}

export interface EventView {
  number: number;
  time: Time;
  tags: string[];
  event: AnyValue | null;
}

export type Arrival = "None" | "Handled" | "Rejected" | "PartlyDone" | "Unknown";

export interface DeliveryTrace {
  sender: Place;
  delivery: DeliveryView;
  arrival: Arrival;
  reason: string;
  verbs: Verb[];
}
