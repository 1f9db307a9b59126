import { Cell } from "../cell";
import { queryString, type Query } from "./bytes";
import { parseAnswer, requestBody } from "./json";
import { refusesToken, type Problem } from "./problem";
import type * as api from "./types";

interface Answers {
  session: api.Session;
  overview: api.Overview;
  samples: api.Page<api.Sample>;
  stuck: api.StuckList;
  workflows: api.Page<api.WorkflowView>;
  runs: api.Page<api.RunSummary>;
  run: api.RunStatus;
  steps: api.Page<api.RunStep>;
  schedules: api.Page<api.ScheduleRow>;
  kinds: api.Page<api.KindView>;
  actors: api.Page<api.ActorRow>;
  actor: api.ActorView;
  events: api.Page<api.EventView>;
  delivery: api.DeliveryTrace;
  queues: api.Page<api.BrokerView>;
  "dead-letters": api.Page<api.DeadLetter>;
  projections: api.Page<api.ProjectionStatus>;
  search: api.Page<api.Item>;
  audit: api.Page<api.AuditEntry>;
}

export type Resource = keyof Answers;
export type Answer<R extends Resource> = Answers[R];

export class ApiError extends Error {
  /** `status` is 0 if the program gave no answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const asApiError = (error: unknown) =>
  error instanceof ApiError ? error : new ApiError(500, String(error));

/** When the program last answered, by this browser's clock, if it has stopped answering. */
export const awaySince = new Cell<number | undefined>(undefined);

const patience = 15_000;
let token = "";
let lastAnswer = Date.now();

export function setToken(value: string) {
  token = value;
}

async function exchange(path: string, init: RequestInit) {
  const headers = {
    Authorization: `Bearer ${token}`,
    ...(init.body ? { "Content-Type": "application/json" } : {}),
  };
  const response = await fetch(`api/${path}`, { ...init, headers, cache: "no-store" });
  // What is not JSON comes from a proxy that stands in for the program.
  const ours = response.headers.get("Content-Type")?.includes("json");
  return ours ? { status: response.status, text: await response.text() } : undefined;
}

async function request(path: string, init: RequestInit, unwanted?: AbortSignal): Promise<unknown> {
  const began = Date.now();
  const answer = await exchange(path, init).catch(() => undefined);
  if (!answer) {
    if (!unwanted?.aborted && lastAnswer <= began) awaySince.value = lastAnswer;
    throw new ApiError(0, "The program gave no answer.");
  }
  lastAnswer = Date.now();
  awaySince.value = undefined;
  const body = parseAnswer(answer.text);
  if (answer.status === 200) return body;
  const problem = body as Problem;
  // The token has been replaced. The sign-in page finds that out too, and explains it.
  if (refusesToken(answer.status, problem)) location.reload();
  throw new ApiError(answer.status, problem.detail ?? problem.title ?? `status ${answer.status}`);
}

export async function get<R extends Resource>(resource: R, query: Query, unwanted: AbortSignal) {
  const signal = AbortSignal.any([unwanted, AbortSignal.timeout(patience)]);
  return (await request(resource + queryString(query), { signal }, unwanted)) as Answer<R>;
}

export async function post(action: api.Action) {
  return (await request("actions", { method: "POST", body: requestBody(action) })) as api.Outcome;
}
