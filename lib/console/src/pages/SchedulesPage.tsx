import { RowActions } from "../actions/buttons";
import { useLive } from "../api/live";
import type { ScheduleRow } from "../api/types";
import { count, sentence } from "../format";
import { href, useParams } from "../route";
import { Badge } from "../ui/Badge";
import { Card, Empty, PageHeader } from "../ui/layout";
import { TargetLink } from "../ui/links";
import { Loaded } from "../ui/Loaded";
import { Pager, Table, type Column } from "../ui/Table";
import { Name, Prose } from "../ui/Text";
import { When } from "../ui/When";

const missed = {
  All: "makes up all that it missed",
  One: "makes up the latest that it missed",
  Skip: "skips what it missed",
};
const overlap = { Allow: "may overlap", Skip: "skips overlaps", Wait: "waits for the last one" };

const columns: Column<ScheduleRow>[] = [
  {
    name: "Schedule",
    role: "main",
    cell: ({ status }) => (
      <>
        <Name of={status.name} />
        <div class="sub">
          To <TargetLink target={status.destination} />
        </div>
      </>
    ),
  },
  {
    name: "State",
    cell: ({ status }) =>
      status.paused ? <Badge tone="warning">Paused</Badge> : <Badge tone="good">Active</Badge>,
  },
  {
    name: "Fires",
    role: "wide",
    cell: ({ timing, status: { options, lastRejection } }) => (
      <>
        <Name of={timing} limit={200} />
        <div class="sub">
          {sentence(`${missed[options.missed]}, and ${overlap[options.overlap]}`)}
        </div>
        {lastRejection && (
          <div class="sub bad-text">
            Last rejection: <Prose of={lastRejection} />
          </div>
        )}
      </>
    ),
  },
  { name: "Next", cell: ({ status }) => <When time={status.next} /> },
  {
    name: "Last",
    cell: ({ status: { lastFiring, lastRun, destination } }) => (
      <>
        <When time={lastFiring} />
        {lastRun && (
          <div class="sub">
            {destination.includes("/") ? (
              <Name of={lastRun} />
            ) : (
              <a href={href("run", { kind: destination, id: lastRun })}>Its run</a>
            )}
          </div>
        )}
      </>
    ),
  },
  { name: "Firings", role: "number", cell: ({ status }) => count(status.firings) },
  {
    name: "Actions",
    role: "actions",
    cell: ({ status }) => (
      <RowActions
        item={{ subject: "Schedule", kind: "", id: status.name, part: "" }}
        verbs={status.paused ? ["Resume", "Trigger"] : ["Pause", "Trigger"]}
      />
    ),
  },
];

export function SchedulesPage() {
  const { name, after } = useParams();
  const live = useLive("schedules", { after, limit: name ? 1000 : undefined });
  return (
    <>
      {name ? (
        <PageHeader title={name} trail={[["Schedules", href("schedules")]]} />
      ) : (
        <PageHeader
          title="Schedules"
          about="Each starts a run or delivers a message, once for every firing."
        />
      )}
      <Card>
        <Loaded live={live}>
          {({ items, next }) => {
            const rows = items.filter(({ status }) => !name || status.name === name);
            return (
              <>
                <Table
                  label="Schedules"
                  rows={rows}
                  keyOf={({ status }) => status.name}
                  columns={columns}
                  empty={
                    name ? (
                      <Empty icon="search" title="That schedule is not here">
                        {next ? "Try the next page." : "It may have been removed."}
                      </Empty>
                    ) : (
                      <Empty icon="clock" title="No schedules">
                        Declare one in the program, with <code>hostSchedules</code>.
                      </Empty>
                    )
                  }
                />
                {!(name && rows.length > 0) && <Pager next={next} />}
              </>
            );
          }}
        </Loaded>
      </Card>
    </>
  );
}
