import type { ComponentChildren } from "preact";
import type * as api from "../api/types";
import { words } from "../format";

export type Tone = "good" | "warning" | "bad" | "active" | "neutral";

type State =
  | api.RunState
  | api.StepState
  | api.Trouble
  | api.DeliveryState
  | api.ActorPhase
  | api.ProjectionPhase;

export const tones: Record<State, Tone> = {
  Completed: "good",
  Succeeded: "good",
  Running: "active",
  Loading: "active",
  Sent: "active",
  Waiting: "active",
  Queued: "neutral",
  Stored: "neutral",
  Stopping: "neutral",
  Cancelled: "neutral",
  Withdrawn: "neutral",
  Paused: "warning",
  Stuck: "warning",
  Retrying: "warning",
  Restarting: "warning",
  Overdue: "warning",
  Rejected: "warning",
  Restored: "warning",
  Failed: "bad",
  Stopped: "bad",
  Dead: "bad",
  PartlyDone: "bad",
  PartlyCompensated: "bad",
  StoreChanged: "bad",
};

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function StateBadge({ state }: { state: State }) {
  return <Badge tone={tones[state]}>{words(state)}</Badge>;
}
