/** RFC 3339, or a count for one that is outside the years 0 to 9999. */
export type Time = string | number;

/** A user's value, with its JSON still as text. */
export interface AnyValue {
  type: string;
  json: string;
}

export interface Omitted {
  type: string;
  bytes: number;
  why: string;
}

export interface Page<T> {
  items: T[];
  next: string;
}

export interface Place {
  peer: string;
  kind: string;
  id: string;
}

export type Subject =
  | "Delivery"
  | "Timer"
  | "Actor"
  | "Run"
  | "Schedule"
  | "Projection"
  | "DeadLetter"
  | "Peer"
  | "Store";

export interface Item {
  subject: Subject;
  kind: string;
  id: string;
  part: string;
}

export interface Session {
  role: "Reader" | "Operator";
  atRest: boolean;
  name: string;
  version: string;
  time: Time;
}
