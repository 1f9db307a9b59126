import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Action } from "../api/types";
import { useCell } from "../cell";
import { count, sentence, words } from "../format";
import { Notice } from "../ui/layout";
import { Prose } from "../ui/Text";
import { carryOut, question, type Attempted, type Question } from "./act";
import { ForkFields, SignalFields } from "./fields";
import { Examples, Failures, Target } from "./Target";
import { labelOf } from "./verbs";

function Trouble({ result: { outcome, error } }: { result: Attempted }) {
  if (outcome) {
    return (
      <>
        <Notice tone="bad" role="alert">
          {outcome.chosen === 1
            ? "It failed."
            : `${count(outcome.done)} done, ${count(outcome.failed)} failed.`}
        </Notice>
        <Failures failures={outcome.failures} of={outcome.failed} />
      </>
    );
  }
  const lost =
    "The program gave no answer, so this may or may not have been done. Look at the audit log before you repeat it.";
  return (
    <Notice tone="bad" role="alert">
      <Prose of={error?.status ? sentence(error.message) : lost} />
    </Notice>
  );
}

function Dialog({ asked }: { asked: Question }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const dismiss = useRef<HTMLButtonElement>(null);
  const [action, setAction] = useState(asked.action);
  const [result, setResult] = useState(asked.result);
  const [busy, setBusy] = useState(false);
  const { outcome: plan, error: refusal } = asked.dryRun;
  const hasFields = action.verb === "Signal" || action.verb === "Fork";
  // What was typed can be mended and sent again. What may have been done is not offered twice.
  const mendable = result?.error ? [400, 422].includes(result.error.status) : hasFields;
  const open = plan !== undefined && plan.chosen > 0 && (!result || mendable);
  const change = (changes: Partial<Action>) => setAction((before) => ({ ...before, ...changes }));

  // A bare "Cancel" would be taken for the way out.
  const confirmation =
    action.verb === "Cancel"
      ? `Cancel the run${plan?.chosen === 1 ? "" : "s"}`
      : labelOf(action.verb);

  useLayoutEffect(() => dialog.current?.showModal(), []);
  useLayoutEffect(() => {
    if (!open) dismiss.current?.focus();
  }, [open]);

  async function submit() {
    if (busy) return;
    setBusy(true);
    // A selection can be used once, and a signal or a fork names its one run anyway.
    const trouble = await carryOut({ ...action, selection: hasFields ? "" : plan?.selection });
    setBusy(false);
    if (!trouble) dialog.current?.close();
    else if (dialog.current?.open) setResult(trouble);
    else question.value = { ...asked, action, result: trouble };
  }

  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={() => (question.value = undefined)}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit();
        }}
      >
        <h2 id="question">
          {action.verb === "Backup" ? "Back up" : words(action.verb)}
          {action.verb === "Skip"
            ? " an event of "
            : action.verb === "CancelRebuild"
              ? " of "
              : action.verb === "Accept"
                ? " the store of "
                : " "}
          {plan || action.items ? (
            <Target action={action} chosen={plan?.chosen ?? action.items?.length ?? 0} />
          ) : (
            "all that match"
          )}
        </h2>
        {refusal && (
          <Notice tone="bad" role="alert">
            <Prose of={sentence(refusal.message)} /> Nothing was changed.
          </Notice>
        )}
        {plan?.chosen === 0 && <p>Nothing that matches can take this action now.</p>}
        {open && (
          <>
            <p>
              <Prose of={plan.consequence} limit={1000} />{" "}
              {plan.destructive && <strong>This cannot be undone.</strong>}
            </p>
            {(plan.chosen > 1 || action.filter) && (
              <Examples items={plan.examples} of={plan.chosen} />
            )}
            {action.verb === "Signal" && (
              <SignalFields action={action} change={change} types={asked.signalTypes ?? []} />
            )}
            {action.verb === "Fork" && <ForkFields action={action} change={change} />}
            <label>
              <span>
                Note for the audit log <span class="muted">(optional)</span>
              </span>
              <input
                value={action.note ?? ""}
                maxLength={500}
                onInput={(event) => change({ note: event.currentTarget.value })}
              />
            </label>
          </>
        )}
        {result && <Trouble result={result} />}
        <footer class="buttons">
          <button
            ref={dismiss}
            type="button"
            autofocus={!hasFields}
            onClick={() => dialog.current?.close()}
          >
            {open && !busy ? "Go back" : "Close"}
          </button>
          {open && (
            <button class={plan.destructive ? "danger" : "primary"} aria-disabled={busy}>
              {busy ? "Working…" : confirmation}
            </button>
          )}
        </footer>
      </form>
    </dialog>
  );
}

/** It lies outside the views, so that it stays when the row that opened it goes. */
export function ActionDialog() {
  const asked = useCell(question);
  return asked ? <Dialog key={asked} asked={asked} /> : null;
}
