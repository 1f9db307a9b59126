import type { ComponentChildren } from "preact";
import type { ApiError } from "../api/client";
import type { Live } from "../api/live";
import { sentence } from "../format";
import { Empty, Notice } from "./layout";
import { Prose } from "./Text";

function advice({ status }: ApiError): string {
  if (status === 0) return "This view fills in once it does.";
  if (status < 500) return "Check this page’s address and filters, or start again from the menu.";
  return "This view keeps trying. If that does not help, look at the overview and the program’s log.";
}

interface Props<T> {
  live: Live<T>;
  /** What to show if the server has no such thing. */
  missing?: ComponentChildren;
  children: (data: T) => ComponentChildren;
}

export function Loaded<T>({ live: { data, error }, missing, children }: Props<T>) {
  if (data !== undefined) {
    return (
      <>
        {error && error.status !== 0 && (
          <Notice tone="warning">
            This is out of date. <Prose of={sentence(error.message)} />
          </Notice>
        )}
        {children(data)}
      </>
    );
  }
  if (!error)
    return (
      <div class="loading" aria-busy="true">
        Loading…
      </div>
    );
  if (error.status === 404 && missing) return <>{missing}</>;
  return (
    <Empty icon="warning" title="This could not be loaded">
      <Prose of={sentence(error.message)} /> {advice(error)}
    </Empty>
  );
}
