import { useState } from "preact/hooks";
import type { Item, RunStatus, RunStep, StepState, Time } from "../../api/types";
import { counted, duration, millisecondsOf, words } from "../../format";
import { useNow } from "../../system";
import { tones } from "../../ui/Badge";
import { Icon, type IconName } from "../../ui/Icon";
import { Empty } from "../../ui/layout";
import { Name } from "../../ui/Text";
import { scaleOf, type Scale } from "./scale";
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

interface StepProps {
  item: Item;
  step: RunStep;
  scale: Scale;
  /** Where a step that has not ended is drawn to. */
  end: number;
}

const foldStyle = ({ left, width }: NonNullable<Scale["fold"]>) => ({
  left: `${left}%`,
  width: `${width}%`,
});

function Step({ item, step, scale, end }: StepProps) {
  const troubled = step.state === "Failed" || (step.ended === null && step.failures.length > 0);
  const [open, setOpen] = useState(troubled || step.state === "Stuck");
  const tone = troubled && step.state !== "Failed" ? "warning" : tones[step.state];
  const at = (time: Time | null) => (time === null ? end : millisecondsOf(time));
  const percent = (time: Time | null) => scale.percentOf(at(time));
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
            {scale.fold && <span class="fold" style={foldStyle(scale.fold)} />}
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
  if (steps.length === 0)
    return (
      <Empty icon="workflows" title="No steps">
        Each step, call, sleep and signal appears here as the run awaits it.
      </Empty>
    );
  const end = run.ended === null ? now : millisecondsOf(run.ended);
  const scale = scaleOf(
    steps.flatMap(({ began, ended }) => [
      millisecondsOf(began),
      ended === null ? end : millisecondsOf(ended),
    ]),
  );
  const { fold } = scale;
  return (
    <div class="timeline">
      <div class="ruler" aria-hidden="true">
        <span>Step</span>
        <span class="marks">
          <span>0</span>
          {fold && (
            <span class="fold" style={foldStyle(fold)}>
              not to scale
            </span>
          )}
          <span>{duration(scale.length)}</span>
        </span>
        <span class="took">Took</span>
      </div>
      <ol aria-label="Steps">
        {steps.map((step) => (
          <Step
            key={`${run.generation} ${step.number}`}
            item={item}
            step={step}
            scale={scale}
            end={end}
          />
        ))}
      </ol>
    </div>
  );
}
