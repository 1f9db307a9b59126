import { ActionButton } from "../../actions/buttons";
import { blankSignal } from "../../actions/fields";
import { get } from "../../api/client";
import { usePolled } from "../../api/live";
import type { Item, RunStatus, RunStep } from "../../api/types";
import { bytes, count, counted, duration, millisecondsOf, sentence } from "../../format";
import { href, hrefWith, useParams } from "../../route";
import { useNow } from "../../system";
import { Badge, StateBadge, tones } from "../../ui/Badge";
import { Card, Empty, Fact, Facts, Notice, PageHeader } from "../../ui/layout";
import { TargetLink } from "../../ui/links";
import { Loaded } from "../../ui/Loaded";
import { Pager } from "../../ui/Table";
import { Name, Prose } from "../../ui/Text";
import { Value } from "../../ui/Value";
import { When } from "../../ui/When";
import { Timeline } from "./Timeline";
import { runVerbs } from "./verbs";

const stepsPerPage = 100;
const waitsShown = 5;

const awaitsRetry = (step: RunStep) => step.kind === "Step" && step.state === "Waiting";

function Actions({ item, run }: { item: Item; run: RunStatus }) {
  const awaited = (type: string) =>
    run.waits.some((step) => step.kind === "Receive" && step.name === type);
  const signal = run.signalTypes.find(({ type }) => awaited(type)) ?? run.signalTypes[0];
  const retriable = run.waits.some((step) => awaitsRetry(step) || step.kind === "Call");
  const verbs = run.state === "Running" && retriable ? runVerbs.Waiting : runVerbs[run.state];
  return (
    <>
      {signal && run.ended === null && (
        <ActionButton
          verb="Signal"
          items={[item]}
          {...blankSignal(signal)}
          signalTypes={run.signalTypes}
          primary={run.state === "Waiting" && awaited(signal.type)}
        />
      )}
      {verbs
        .filter((verb) => verb !== "Retry" || retriable)
        .map((verb) => (
          <ActionButton
            key={verb}
            verb={verb}
            items={[item]}
            primary={verb === "Resume" || verb === "Retry"}
          />
        ))}
    </>
  );
}

function Wait({ step }: { step: RunStep }) {
  const name = (
    <code>
      <Name of={step.name} />
    </code>
  );
  const due = (words: string) =>
    step.due !== null && (
      <>
        , {words} <When time={step.due} />
      </>
    );
  switch (step.kind) {
    case "Receive":
      return (
        <>
          The signal {name}
          {due("and gives up")}
        </>
      );
    case "Sleep":
      return <>A sleep{due("which ends")}</>;
    case "Call":
      return (
        <>
          The call {name} to <TargetLink target={step.target} />
        </>
      );
    case "Child":
    case "DetachedChild":
      return (
        <>
          The child <TargetLink target={step.target} />
        </>
      );
    case "Step":
      return awaitsRetry(step) ? (
        <>
          Attempt {count(step.attempts + 1)} of {name}
          {due("which begins")}
        </>
      ) : (
        <>
          The step {name}, which is {step.state.toLowerCase()}
        </>
      );
  }
}

function Summary({ kind, run }: { kind: string; run: RunStatus }) {
  const now = useNow();
  const end = run.ended === null ? now : millisecondsOf(run.ended);
  return (
    <Card padded>
      <Facts>
        <Fact name="Started">
          <When time={run.started} as="exact" />
        </Fact>
        {run.ended !== null && (
          <Fact name="Ended">
            <When time={run.ended} as="exact" />
          </Fact>
        )}
        <Fact name={run.ended === null ? "Open for" : "Took"}>
          {duration(end - millisecondsOf(run.started))}
        </Fact>
        <Fact name="History">
          {counted(run.historyEntries, "entry", "entries")}, {bytes(run.historyBytes)}
        </Fact>
        {run.generation > 0 && (
          <Fact name="Continued as new">{counted(run.generation, "time")}</Fact>
        )}
        {run.pendingSignals > 0 && (
          <Fact name="Signals not yet received">{count(run.pendingSignals)}</Fact>
        )}
        {run.parents.map((parent) => (
          <Fact key={parent} name="Child of">
            <TargetLink target={parent} />
          </Fact>
        ))}
        {run.forkedFrom && (
          <Fact name="Forked from">
            <a href={href("run", { kind, id: run.forkedFrom })}>
              <Name of={run.forkedFrom} />
            </a>
          </Fact>
        )}
        {run.waits.length > 0 && (
          <Fact name="Waits for">
            {run.waits.slice(0, waitsShown).map((step) => (
              <div key={step.number}>
                <Wait step={step} />
              </div>
            ))}
            {run.waits.length > waitsShown && <span class="muted">and more, in the timeline</span>}
          </Fact>
        )}
      </Facts>
    </Card>
  );
}

export function RunPage() {
  const { kind = "", id = "", after } = useParams();
  const item: Item = { subject: "Run", kind, id, part: "" };
  const live = usePolled(after ?? "", async (signal) => ({
    run: await get("run", { kind, id }, signal),
    steps: await get("steps", { kind, id, after, limit: stepsPerPage }, signal),
  }));
  const status = live.data?.run;
  return (
    <>
      <PageHeader
        title={id}
        trail={[
          ["Workflows", href("workflows")],
          [kind, href("workflows", { kind })],
        ]}
        badge={
          status && (
            <>
              <StateBadge state={status.state} />
              {status.cancelRequested && status.ended === null && (
                <Badge tone="neutral">Cancelling</Badge>
              )}
            </>
          )
        }
      >
        {status && <Actions item={item} run={status} />}
      </PageHeader>
      <Loaded
        live={live}
        missing={
          <Card>
            <Empty icon="search" title="There is no such run">
              It has not started, or it was purged after it ended.{" "}
              <a href={href("search", { text: id })}>Search for its id</a> in all kinds.
            </Empty>
          </Card>
        }
      >
        {({ run, steps }) => (
          <>
            {(run.state === "Paused" || run.error) && (
              <Notice tone={tones[run.state]}>
                <strong>
                  <Prose of={run.error?.message ?? run.reason} limit={600} />
                </strong>
                {run.state === "Paused" && (
                  <p>Nothing is lost. Mend the cause, and then resume it.</p>
                )}
              </Notice>
            )}
            {run.warning && (
              <Notice tone="warning">
                <Prose of={sentence(run.warning)} />
              </Notice>
            )}
            <Summary kind={kind} run={run} />
            <Card
              title="Timeline"
              aside={<span class="muted">{counted(run.stepCount, "step")}</span>}
            >
              <Timeline item={item} run={run} steps={steps.items} />
              <Pager next={steps.next}>
                <a
                  class="button"
                  href={hrefWith({ after: Math.max(0, run.stepCount - stepsPerPage - 1) })}
                >
                  Latest steps
                </a>
              </Pager>
            </Card>
            <div class="pair">
              <Card title="Input" padded>
                <Value of={run.input} />
              </Card>
              <Card title="Result" padded>
                {run.ended === null ? (
                  <p class="muted">The run has not ended.</p>
                ) : (
                  <Value of={run.result} />
                )}
              </Card>
            </div>
            <p class="muted">
              Its <a href={href("actor", { kind, id })}>stored events, deliveries and timers</a> are
              on its actor’s page.
            </p>
          </>
        )}
      </Loaded>
    </>
  );
}
