import { useMemo, useState } from "preact/hooks";
import type uPlot from "uplot";
import { get } from "../../api/client";
import { usePolled } from "../../api/live";
import type { Overview, Sample } from "../../api/types";
import { bytes, figure, localTime, millisecondsOf } from "../../format";
import { useParams } from "../../route";
import { Tabs } from "../../ui/filters";
import { Loaded } from "../../ui/Loaded";
import { Meter } from "../../ui/Meter";
import { Plot } from "../../ui/Plot";

interface Chart {
  title: string;
  series: Partial<Record<Exclude<keyof Sample, "time">, string>>;
  /** As in Plot. It is 1 by default. */
  floor?: number;
  /** Set for bytes, and 0 if they have no limit. */
  limit?: (overview: Overview) => number;
}

const charts: Chart[] = [
  { title: "Throughput", series: { messageRate: "messages/s", recordRate: "records/s" } },
  { title: "Commit latency", series: { commitMilliseconds: "ms, mean" } },
  {
    title: "Deliveries and messages",
    series: { unsettledDeliveries: "unsettled", queuedMessages: "in mailboxes" },
    floor: 10,
  },
  {
    title: "Memory for backlog",
    series: { memoryBytes: "" },
    floor: 8192,
    limit: (overview) => overview.memoryLimitBytes,
  },
  {
    title: "Store size",
    series: { storeBytes: "" },
    limit: (overview) => overview.store.limitBytes,
  },
  { title: "Restarts and shedding", series: { restartRate: "restarts/s", shedRate: "shed/s" } },
];

const secondsOf = (sample: Sample) => millisecondsOf(sample.time) / 1000;

/** Samples come each 2 s. Further apart than this, the program was away, and the line breaks. */
const longestGap = 15;

function columnsOf(samples: Sample[], chart: Chart): uPlot.AlignedData {
  const points = samples.flatMap((sample, at) => {
    const time = secondsOf(sample);
    const broken = time - secondsOf(samples[at - 1] ?? sample) > longestGap;
    return broken
      ? [
          { time: time - 1, sample: undefined },
          { time, sample },
        ]
      : [{ time, sample }];
  });
  const fields = Object.keys(chart.series) as (keyof Chart["series"])[];
  return [
    points.map(({ time }) => time),
    ...fields.map((field) => points.map(({ sample }) => sample?.[field] ?? null)),
  ];
}

function ChartCard({
  chart,
  samples,
  overview,
}: {
  chart: Chart;
  samples: Sample[];
  overview: Overview;
}) {
  const data = useMemo(() => columnsOf(samples, chart), [samples, chart]);
  const [pointed, setPointed] = useState<number>();
  const pointedTime = pointed === undefined ? undefined : data[0][pointed];
  const format = chart.limit ? bytes : figure;
  const limit = chart.limit?.(overview) ?? 0;
  const values = data.slice(1).map((column) => column[pointed ?? column.length - 1] ?? null);
  return (
    <section class="card chart" aria-label={chart.title}>
      <h3>
        {chart.title}
        {pointedTime !== undefined && <span>{localTime(pointedTime * 1000).slice(11)}</span>}
      </h3>
      <div class="figures">
        {Object.values(chart.series).map((unit, at) => {
          const value = values[at] ?? null;
          return (
            <p key={unit} class={values.length > 1 ? "keyed" : undefined}>
              <strong>{value === null ? "—" : format(value)}</strong>{" "}
              {limit > 0 ? `of ${bytes(limit)}` : unit}
            </p>
          );
        })}
        {limit > 0 && (
          <Meter label={`${chart.title} against its limit`} value={values[0] ?? 0} limit={limit} />
        )}
      </div>
      {samples.length < 2 ? (
        <p class="plot unplotted">Gathering samples…</p>
      ) : (
        <Plot
          label={`${chart.title} over time`}
          data={data}
          format={format}
          floor={chart.floor ?? 1}
          binary={chart.limit !== undefined}
          onPoint={setPointed}
        />
      )}
    </section>
  );
}

async function loadSamples(signal: AbortSignal, known: Sample[] = []) {
  const { items } = await get("samples", { after: known.at(-1)?.time }, signal);
  return [...known, ...items].slice(-1800);
}

const spans = [
  { value: "5", name: "5 min" },
  { value: "15", name: "15 min" },
  { value: "60", name: "1 h" },
];

export function Plots({ overview }: { overview: Overview }) {
  const { minutes: asked } = useParams();
  const minutes = spans.find(({ value }) => value === asked)?.value ?? "15";
  const live = usePolled<Sample[]>("samples", loadSamples);
  const samples = useMemo(() => {
    const last = live.data?.at(-1);
    const first = last ? secondsOf(last) - Number(minutes) * 60 : 0;
    return live.data?.filter((sample) => secondsOf(sample) >= first) ?? [];
  }, [live.data, minutes]);
  return (
    <>
      <div class="section-title">
        <h2>Activity</h2>
        <Tabs label="Time span" param="minutes" current={minutes} tabs={spans} />
      </div>
      <Loaded live={live}>
        {() => (
          <div class="charts">
            {charts.map((chart) => (
              <ChartCard key={chart.title} chart={chart} samples={samples} overview={overview} />
            ))}
          </div>
        )}
      </Loaded>
    </>
  );
}
