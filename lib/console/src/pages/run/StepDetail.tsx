import { ActionButton } from "../../actions/buttons";
import type { Item, RunStep, StoredError } from "../../api/types";
import { count } from "../../format";
import { StateBadge } from "../../ui/Badge";
import { Fact, Facts, Notice } from "../../ui/layout";
import { TargetLink } from "../../ui/links";
import { Name, Prose } from "../../ui/Text";
import { Value } from "../../ui/Value";
import { When } from "../../ui/When";

/** Newest first, with each series of equal ones as its latest. */
function series(errors: StoredError[]) {
  const found: { error: StoredError; times: number }[] = [];
  for (const error of [...errors].reverse()) {
    const last = found.at(-1);
    if (last?.error.code === error.code && last.error.message === error.message) last.times += 1;
    else found.push({ error, times: 1 });
  }
  return found;
}

function ErrorLine({ error, times = 1 }: { error: StoredError; times?: number }) {
  return (
    <li>
      <When time={error.time} />
      <code>
        <Name of={error.code} />
      </code>
      <span>
        <Prose of={error.message} />
        {times > 1 && <span class="muted"> ({times} times)</span>}
      </span>
    </li>
  );
}

export function StepDetail({ item, step }: { item: Item; step: RunStep }) {
  return (
    <div class="step-detail">
      <Facts>
        <Fact name={`Step ${step.number}`}>
          <StateBadge state={step.state} />
        </Fact>
        <Fact name="Began">
          <When time={step.began} as="exact" />
        </Fact>
        {step.ended !== null && (
          <Fact name="Ended">
            <When time={step.ended} as="exact" />
          </Fact>
        )}
        {step.ended === null && step.due !== null && (
          <Fact name={step.kind === "Step" ? "Next attempt" : "Due"}>
            <When time={step.due} as="exact" />
          </Fact>
        )}
        {step.attempts > 0 && <Fact name="Attempts">{count(step.attempts)}</Fact>}
        {step.target && (
          <Fact name={step.kind === "Call" ? "Actor" : "Child"}>
            <TargetLink target={step.target} />
          </Fact>
        )}
        {step.kind === "Step" && (
          <Fact name="Idempotency key">
            <code>{step.key}</code>
          </Fact>
        )}
      </Facts>
      {step.inDoubt && step.state !== "Succeeded" && (
        <Notice tone="warning">
          An attempt may have taken effect without saying so. Look for its key in the other system.
        </Notice>
      )}
      {step.error && (
        <div>
          <h3>Error</h3>
          <ul class="errors">
            <ErrorLine error={step.error} />
          </ul>
        </div>
      )}
      {step.failures.length > 0 && (
        <div>
          <h3>Latest failed attempts</h3>
          <ul class="errors">
            {series(step.failures).map((each, index) => (
              <ErrorLine key={index} {...each} />
            ))}
          </ul>
        </div>
      )}
      {step.value && (
        <div>
          <h3>Value</h3>
          <Value of={step.value} />
        </div>
      )}
      {!step.compensates && (
        <div>
          <ActionButton
            verb="Fork"
            label="Fork from here"
            items={[item]}
            step={String(step.number)}
            newId={`${item.id}-fork`}
          />
        </div>
      )}
    </div>
  );
}
