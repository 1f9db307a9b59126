import { useState } from "preact/hooks";
import type { Item, RunStatus, RunStep, StepState, Time } from "../../api/types";
import { counted, duration, millisecondsOf, words } from "../../format";
import { useNow } from "../../system";
import { tones } from "../../ui/Badge";
import { Icon, type IconName } from "../../ui/Icon";
import { Empty } from "../../ui/layout";
import { Name } from "../../ui/Text";
import { StepDetail } from "./StepDetail";

const icons: Record<StepState, IconName> = {
  Queued: "clock",
  Running: "play",
  Waiting: "clock",
  Stuck: "pause",
  Succeeded: "check",
  Failed: "cross",
  Withdrawn: "minus",
};

/** The times at the two edges of the bars' track. */
interface Span {
  from: number;
  to: number;
}

function Step({ item, step, span }: { item: Item; step: RunStep; span: Span }) {
  const troubled = step.state === "Failed" || (step.ended === null && step.failures.length > 0);
  const [open, setOpen] = useState(troubled || step.state === "Stuck");
  const tone = troubled && step.state !== "Failed" ? "warning" : tones[step.state];
  const at = (time: Time | null) => (time === null ? span.to : millisecondsOf(time));
  const percent = (time: Time | null) =>
    Math.min(100, Math.max(0, ((at(time) - span.from) / (span.to - span.from || 1)) * 100));
  const notes = [
    step.compensates
      ? "compensation"
      : step.kind !== "Step" && step.kind !== "Sleep" && words(step.kind).toLowerCase(),
    step.branch && `branch ${step.branch}`,
    step.attempts > 1 && counted(step.attempts, "attempt"),
  ];
  return (
    <li>
      <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary class={tone}>
          <span class="step-name">
            <Icon name="chevron" />
            <Icon name={icons[step.state]} />
            <span>
              <strong>
                <Name of={step.name} limit={48} />
                {step.occurrence > 1 && ` #${step.occurrence}`}
              </strong>{" "}
              <span class="unseen">{step.state} </span>
              <span class="muted">{notes.filter(Boolean).join(" · ")}</span>
            </span>
          </span>
          <span class="track" aria-hidden="true">
            <span
              class={step.ended === null ? "bar unended" : "bar"}
              style={{
                left: `${percent(step.began)}%`,
                width: `${percent(step.ended) - percent(step.began)}%`,
              }}
            />
            {step.failures.map(({ time }, index) => (
              <span key={index} class="failure" style={{ left: `${percent(time)}%` }} />
            ))}
          </span>
          <span class="took">{duration(at(step.ended) - at(step.began))}</span>
        </summary>
        {open && <StepDetail item={item} step={step} />}
      </details>
    </li>
  );
}

export function Timeline({ item, run, steps }: { item: Item; run: RunStatus; steps: RunStep[] }) {
  const now = useNow();
  const [first] = steps;
  if (!first)
    return (
      <Empty icon="workflows" title="No steps">
        Each step, call, sleep and signal appears here as the run awaits it.
      </Empty>
    );
  const ends = steps
    .map((step) => step.ended ?? run.ended)
    .map((end) => (end === null ? now : millisecondsOf(end)));
  const span = { from: millisecondsOf(first.began), to: Math.max(...ends) };
  return (
    <div class="timeline">
      <div class="ruler" aria-hidden="true">
        <span>Step</span>
        <span class="marks">
          <span>0</span>
          <span>{duration((span.to - span.from) / 2)}</span>
          <span>{duration(span.to - span.from)}</span>
        </span>
        <span class="took">Took</span>
      </div>
      <ol aria-label="Steps">
        {steps.map((step) => (
          <Step key={`${run.generation} ${step.number}`} item={item} step={step} span={span} />
        ))}
      </ol>
    </div>
  );
}
