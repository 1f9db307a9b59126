import type { AnyValue, Time } from "./common";

export type RunState = "Running" | "Waiting" | "Paused" | "Completed" | "Failed" | "Cancelled";
export type StepKind = "Step" | "Call" | "Sleep" | "Receive" | "Child" | "DetachedChild";
export type StepState =
  "Queued" | "Running" | "Waiting" | "Stuck" | "Succeeded" | "Failed" | "Withdrawn";

export interface StoredError {
  code: string;
  message: string;
  time: Time;
}

export interface RunStep {
  number: number;
  kind: StepKind;
  compensates: boolean;
  branch: string;
  name: string;
  occurrence: number;
  key: string;
  target: string;
  state: StepState;
  began: Time;
  due: Time | null;
  ended: Time | null;
  attempts: number;
  inDoubt: boolean;
  failures: StoredError[];
  error: StoredError | null;
  value: AnyValue | null;
}

export interface RunStatus {
  state: RunState;
  reason: string;
  waits: RunStep[];
  stepCount: number;
  input: AnyValue | null;
  result: AnyValue | null;
  error: StoredError | null;
  started: Time;
  ended: Time | null;
  generation: number;
  cancelRequested: boolean;
  pendingSignals: number;
  signalTypes: AnyValue[];
  parents: string[];
  forkedFrom: string;
  historyEntries: number;
  historyBytes: number;
  warning: string;
}

export interface RunSummary {
  kind: string;
  id: string;
  state: RunState;
  since: Time;
  reason: string;
}

export interface RunCount {
  state: RunState;
  count: number;
  more: boolean;
}

export interface WorkflowView {
  kind: string;
  counts: RunCount[];
}

export interface ScheduleRow {
  timing: string;
  status: {
    name: string;
    options: { missed: "All" | "One" | "Skip"; overlap: "Allow" | "Skip" | "Wait" };
    destination: string;
    paused: boolean;
    next: Time | null;
    firings: number;
    lastFiring: Time | null;
    lastRun: string;
    lastRejection: string;
  };
}

export interface QueueStats {
  name: string;
  ready: number;
  blocked: number;
  delayed: number;
  inFlight: number;
  dead: number;
  bytes: number;
  waitingReceivers: number;
}

export interface BrokerView {
  name: string;
  stats: { queues: QueueStats[]; historyBytes: number; compactionError: string };
  problem: string;
}

export interface DeadLetter {
  id: number;
  body: string;
  key: string;
  attempts: number;
  sentAt: Time;
  damaged: boolean;
}

export type ProjectionPhase = "Running" | "Retrying" | "Stopped" | "Paused";

export interface ProjectionProblem {
  reason: string;
  position: number;
  kind: string;
  id: string;
  number: number;
  since: Time;
  attempts: number;
  nextTry: Time | null;
}

export interface Build {
  generation: number;
  phase: ProjectionPhase;
  position: number;
  lag: number;
  oldestUnread: Time | null;
  skipped: number;
  problem: ProjectionProblem | null;
}

export interface ProjectionStatus {
  name: string;
  tag: string;
  live: Build;
  rebuild: Build | null;
  canRebuild: boolean;
}
