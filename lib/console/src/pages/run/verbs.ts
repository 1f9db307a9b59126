import type { RunState, Verb } from "../../api/types";

/** What can be done to a run in each state, but for Signal and Fork. */
export const runVerbs: Record<RunState, Verb[]> = {
  Running: ["Cancel", "Kill"],
  Waiting: ["Retry", "Cancel", "Kill"],
  Paused: ["Resume", "Cancel", "Kill"],
  Completed: ["Purge"],
  Failed: ["Purge"],
  Cancelled: ["Purge"],
};
