import type { Time } from "../api/types";
import { localTime, millisecondsOf, roughly } from "../format";
import { useNow } from "../system";

interface Props {
  time: Time | null;
  /** "5 s ago" by default, "5 s" for an age, and with the date before it if exact. */
  as?: "relative" | "age" | "exact";
}

export function When({ time, as = "relative" }: Props) {
  const now = useNow();
  if (time === null) return <span class="muted">—</span>;
  const then = millisecondsOf(time);
  if (!Number.isFinite(then)) return <span class="muted">{then > 0 ? "never" : "long ago"}</span>;
  const span = roughly(Math.abs(now - then));
  const relative = Math.abs(now - then) < 1000 ? "now" : then < now ? `${span} ago` : `in ${span}`;
  return (
    <time dateTime={String(time)} title={`${localTime(then)} here, ${time}`}>
      {as === "exact" ? (
        <>
          <span>{localTime(then)}</span> <span class="muted">{relative}</span>
        </>
      ) : (
        <span>{as === "age" ? span : relative}</span>
      )}
    </time>
  );
}
