// Every action starts as a dry run. The server thus decides what needs a question, and words it.
import { asApiError, post, type ApiError } from "../api/client";
import { refresh } from "../api/live";
import type { Action, AnyValue, Outcome } from "../api/types";
import { Cell } from "../cell";
import { go, href } from "../route";

export interface Intent extends Action {
  /** For Signal: a blank of each signal that the run takes. */
  signalTypes?: AnyValue[];
}

export interface Attempted {
  outcome?: Outcome;
  error?: ApiError;
}

export interface Question {
  action: Action;
  signalTypes?: AnyValue[];
  dryRun: Attempted;
  /** Set if it needed no question, but has failed. */
  result?: Attempted;
}

export interface Done {
  action: Action;
  outcome: Outcome;
}

export const question = new Cell<Question | undefined>(undefined);
export const done = new Cell<Done | undefined>(undefined);
/** From a press of a button until its question or its result, so that two presses act once. */
export const acting = new Cell(false);

function attempt(action: Action): Promise<Attempted> {
  return post(action).then(
    (outcome) => ({ outcome }),
    (error: unknown) => ({ error: asApiError(error) }),
  );
}

/** Gives what went wrong, if anything did. */
export async function carryOut(action: Action): Promise<Attempted | undefined> {
  const result = await attempt(action);
  refresh();
  if (!result.outcome || result.outcome.failed > 0) return result;
  done.value = { action, outcome: result.outcome };
  if (action.verb === "Fork") go(href("run", { kind: action.items?.[0]?.kind, id: action.newId }));
  return undefined;
}

export async function act({ signalTypes, ...action }: Intent) {
  if (acting.value) return;
  acting.value = true;
  done.value = undefined;
  const dryRun = await attempt({ ...action, dryRun: true });
  const plan = dryRun.outcome;
  const harmless = plan?.destructive === false && plan.chosen === 1 && !action.filter;
  if (harmless && !["Signal", "Fork", "Backup"].includes(action.verb)) {
    const result = await carryOut({ ...action, selection: plan.selection });
    if (result) question.value = { action, dryRun, result };
  } else {
    question.value = { action, signalTypes, dryRun };
  }
  acting.value = false;
}
