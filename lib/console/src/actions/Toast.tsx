import { useEffect } from "preact/hooks";
import { useCell } from "../cell";
import { Icon } from "../ui/Icon";
import { Name } from "../ui/Text";
import { done } from "./act";
import { Target } from "./Target";
import { pastOf } from "./verbs";

export function Toast() {
  const last = useCell(done);
  useEffect(() => {
    // A backup's path stays until it is dismissed.
    if (!last || last.outcome.path) return undefined;
    const timer = setTimeout(() => (done.value = undefined), 8000);
    return () => clearTimeout(timer);
  }, [last]);
  return (
    <div class="toasts" role="status" aria-label="Last action">
      {last && (
        <div class="toast good">
          <Icon name="check" />
          <div>
            {pastOf[last.action.verb]} <Target action={last.action} chosen={last.outcome.done} />
            {last.outcome.path && (
              <>
                {" "}
                to{" "}
                <code>
                  <Name of={last.outcome.path} limit={1000} />
                </code>
              </>
            )}
          </div>
          <button
            type="button"
            class="quiet"
            aria-label="Dismiss"
            onClick={() => (done.value = undefined)}
          >
            <Icon name="close" />
          </button>
        </div>
      )}
    </div>
  );
}
