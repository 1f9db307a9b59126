import { useLayoutEffect } from "preact/hooks";
import { BulkActions, RowActions } from "../actions/buttons";
import { useLive } from "../api/live";
import type { Item, RunState, RunSummary, WorkflowView } from "../api/types";
import { count } from "../format";
import { amend, href, useParams } from "../route";
import { StateBadge, tones } from "../ui/Badge";
import { KindFilter, Tabs, TextFilter } from "../ui/filters";
import { Card, Empty, PageHeader } from "../ui/layout";
import { ItemLink } from "../ui/links";
import { Loaded } from "../ui/Loaded";
import { Pager, Table, type Column } from "../ui/Table";
import { Name, plain, Prose } from "../ui/Text";
import { itemKey, useTicks } from "../ui/ticks";
import { When } from "../ui/When";
import { runVerbs } from "./run/verbs";

const states: RunState[] = ["Running", "Waiting", "Paused", "Completed", "Failed", "Cancelled"];
const mostTelling: RunState[] = [
  "Paused",
  "Waiting",
  "Completed",
  "Running",
  "Failed",
  "Cancelled",
];

function tally(kinds: WorkflowView[], state: RunState) {
  const counts = kinds.flatMap((kind) => kind.counts).filter((each) => each.state === state);
  const total = counts.reduce((sum, each) => sum + each.count, 0);
  return {
    total,
    text: count(
      total,
      counts.some((each) => each.more),
    ),
  };
}

const kindColumns: Column<WorkflowView>[] = [
  {
    name: "Kind",
    role: "main",
    cell: ({ kind }) => (
      <a href={href("workflows", { kind })}>
        <Name of={kind} />
      </a>
    ),
  },
  ...states.map((state): Column<WorkflowView> => ({
    name: state,
    role: "number",
    cell(row) {
      const { total, text } = tally([row], state);
      if (total === 0) return <span class="muted">0</span>;
      return (
        <a
          class={`tally ${tones[state]}`}
          href={href("workflows", { kind: row.kind, state })}
          aria-label={`${text} ${state} in ${plain(row.kind)}`}
        >
          {text}
        </a>
      );
    },
  })),
];

const itemOf = ({ kind, id }: RunSummary): Item => ({ subject: "Run", kind, id, part: "" });

function Runs({ state, kinds }: { state: RunState; kinds: string[] }) {
  const { kind = "", prefix: typed, after } = useParams();
  const prefix = (kind && typed) || undefined;
  const live = useLive("runs", { state, kind, prefix, after });
  const rows = live.data?.items ?? [];
  const ticks = useTicks(rows, itemOf);
  const verbs = runVerbs[state];
  return (
    <Card>
      <div class="toolbar">
        <KindFilter kinds={kinds} />
        {kind && <TextFilter param="prefix" label="Id starts with" />}
        <BulkActions
          ticked={ticks.items}
          verbs={verbs}
          whole={
            rows.length > 0 ? { verbs, filter: { subject: "Run", kind, state, prefix } } : undefined
          }
        />
      </div>
      <Loaded live={live}>
        {({ next }) => (
          <>
            <Table
              label="Runs"
              rows={rows}
              keyOf={(run) => itemKey(itemOf(run))}
              ticks={ticks}
              columns={[
                { name: "Run", role: "main", cell: (run) => <ItemLink item={itemOf(run)} /> },
                { name: "State", cell: (run) => <StateBadge state={run.state} /> },
                { name: "Since", cell: (run) => <When time={run.since} /> },
                {
                  name: "Reason",
                  role: "wide",
                  cell: (run) => run.reason && <Prose of={run.reason} />,
                },
                {
                  name: "Actions",
                  role: "actions",
                  cell: (run) => <RowActions item={itemOf(run)} verbs={verbs} />,
                },
              ]}
              empty={
                <Empty
                  icon="workflows"
                  title={`No ${state.toLowerCase()} runs${prefix ? " match" : ""}`}
                >
                  Choose another state or kind, or search for a run by its id.
                </Empty>
              }
            />
            <Pager next={next} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Workflows({ all }: { all: WorkflowView[] }) {
  const params = useParams();
  const chosen = all.filter(({ kind }) => !params.kind || kind === params.kind);
  const named = states.find((each) => each === params.state);
  const state = named ?? mostTelling.find((each) => tally(chosen, each).total > 0) ?? "Running";
  // Once it is in the URL, the list no longer changes state with the counts.
  useLayoutEffect(() => {
    if (!named) amend({ state });
  }, [named, state]);
  return (
    <>
      <Card>
        <Table label="Kinds" rows={all} keyOf={({ kind }) => kind} columns={kindColumns} />
      </Card>
      <Tabs
        label="State"
        param="state"
        current={state}
        tabs={states.map((each) => ({ value: each, name: each, count: tally(chosen, each).text }))}
      />
      <Runs state={state} kinds={all.map(({ kind }) => kind)} />
    </>
  );
}

export function WorkflowsPage() {
  return (
    <>
      <PageHeader
        title="Workflows"
        about="Runs by kind and state. One that has ended stays until its retention is over."
      />
      <Loaded live={useLive("workflows", { limit: 1000 })}>
        {({ items }) =>
          items.length > 0 ? (
            <Workflows all={items} />
          ) : (
            <Card>
              <Empty icon="workflows" title="No workflows">
                A kind appears here once the program declares it with <code>hostWorkflow</code>.
              </Empty>
            </Card>
          )
        }
      </Loaded>
    </>
  );
}
