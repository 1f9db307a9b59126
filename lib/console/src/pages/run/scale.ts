// A run may work for milliseconds and wait for days. On an even scale its steps would all be dots,
// so a stretch in which no step begins or ends is drawn shorter if it takes most of the time.

export interface Scale {
  length: number;
  /** Where a time lies on the track. */
  percentOf: (time: number) => number;
  /** The stretch that is drawn shorter. */
  fold?: { left: number; width: number };
}

const foldPercent = 70;

export function scaleOf(times: number[]): Scale {
  const sorted = [...times].sort((a, b) => a - b);
  const from = sorted[0] ?? 0;
  const length = (sorted.at(-1) ?? from) - from;
  const share = (part: number, whole: number) => Math.min(1, Math.max(0, part / (whole || 1)));

  const longest = sorted
    .map((start, at) => ({ start, length: (sorted[at + 1] ?? start) - start }))
    .reduce((a, b) => (b.length > a.length ? b : a), { start: from, length: 0 });
  const rest = length - longest.length;
  if (rest === 0 || longest.length < Math.max(1000, 9 * rest)) {
    return { length, percentOf: (time) => 100 * share(time - from, length) };
  }

  function percentOf(time: number) {
    const folded = share(time - longest.start, longest.length);
    const unfolded = share(time - from - folded * longest.length, rest);
    return foldPercent * folded + (100 - foldPercent) * unfolded;
  }
  return {
    length,
    percentOf,
    fold: { left: percentOf(longest.start), width: foldPercent },
  };
}
