import { BulkActions, RowActions } from "../actions/buttons";
import { capital, nouns } from "../actions/verbs";
import { useLive } from "../api/live";
import type { Stuck, StuckRow, Subject } from "../api/types";
import { count, counted, sentence } from "../format";
import { href, useParams } from "../route";
import { useSystem } from "../system";
import { StateBadge } from "../ui/Badge";
import { KindFilter, Tabs, TextFilter } from "../ui/filters";
import { Card, Empty, Notice, PageHeader } from "../ui/layout";
import { ItemLink, PlaceLink } from "../ui/links";
import { Loaded } from "../ui/Loaded";
import { Pager, Table, type Column } from "../ui/Table";
import { Name, Prose } from "../ui/Text";
import { itemKey, useTicks } from "../ui/ticks";
import { When } from "../ui/When";

const subjects: Subject[] = [
  "Run",
  "Delivery",
  "Timer",
  "Actor",
  "Projection",
  "DeadLetter",
  "Peer",
];

function Detail({ stuck: { item, what, destination, count, node } }: { stuck: Stuck }) {
  const clustered = (useSystem().overview.data?.cluster.nodes.length ?? 0) > 1;
  return (
    <div class="sub">
      {item.subject === "DeadLetter"
        ? counted(count, "dead letter")
        : capital(nouns[item.subject][0])}
      {what && (
        <>
          {" "}
          {item.subject === "Run" ? "at step" : item.subject === "Projection" ? "at" : "of"}{" "}
          <code>
            <Name of={what} limit={40} />
          </code>
        </>
      )}
      {destination && (
        <>
          {" "}
          to <PlaceLink place={destination} />
        </>
      )}
      {item.subject === "Delivery" && count > 0 && `, with ${counted(count, "other")} behind it`}
      {clustered && node && (
        <>
          {" "}
          on <Name of={node} />
        </>
      )}
    </div>
  );
}

const columns: Column<StuckRow>[] = [
  {
    name: "What",
    role: "main",
    cell: ({ stuck }) => (
      <>
        <ItemLink item={stuck.item} />
        <Detail stuck={stuck} />
      </>
    ),
  },
  { name: "State", cell: ({ stuck }) => <StateBadge state={stuck.trouble} /> },
  { name: "Reason", role: "wide", cell: ({ stuck }) => <Prose of={stuck.reason} /> },
  { name: "Stuck for", cell: ({ stuck }) => <When time={stuck.since} as="age" /> },
  {
    name: "Attempts",
    role: "number",
    cell: ({ stuck }) => stuck.attempts > 0 && count(stuck.attempts),
  },
  {
    name: "Next try",
    cell: ({ stuck }) =>
      stuck.nextTry === null ? <span class="muted">Manual</span> : <When time={stuck.nextTry} />,
  },
  {
    name: "Actions",
    role: "actions",
    cell: (row) => <RowActions item={row.stuck.item} verbs={row.verbs} />,
  },
];

function SubjectTabs({ current }: { current: string }) {
  const counts = useSystem().overview.data?.stuck ?? [];
  const tabs = subjects.flatMap((subject) => {
    const found = counts.find((each) => each.subject === subject);
    if (!found && subject !== current) return [];
    return {
      value: subject,
      name: capital(nouns[subject][1]),
      count: count(found?.count ?? 0, found?.more),
    };
  });
  return (
    <Tabs
      label="Sort of work"
      param="subject"
      current={current}
      tabs={[{ value: "", name: "All" }, ...tabs]}
    />
  );
}

export function StuckPage() {
  const { subject = "", kind = "", contains = "", after } = useParams();
  const live = useLive("stuck", { subject, kind, contains, after });
  const kinds =
    useSystem()
      .kinds.data?.filter((each) => !each.spawned)
      .map((each) => each.name) ?? [];
  const rows = live.data?.items ?? [];
  const ticks = useTicks(rows, (row) => row.stuck.item);

  const listedVerbs = [...new Set(rows.flatMap((row) => row.verbs))];
  const chosen = subjects.find((each) => each === subject);
  const oneSort = new Set(ticks.items.map((item) => item.subject)).size === 1;
  const filtered = subject || kind || contains || after;
  return (
    <>
      <PageHeader
        title="Stuck work"
        about="Everything that keeps failing or needs your decision, oldest first."
      />
      <SubjectTabs current={subject} />
      <Card>
        <div class="toolbar">
          <TextFilter param="contains" label="Filter by id or reason" />
          <KindFilter kinds={kinds} />
          <BulkActions
            ticked={ticks.items}
            verbs={listedVerbs.filter(
              (verb) => oneSort && ticks.rows.every((row) => row.verbs.includes(verb)),
            )}
            whole={chosen && { verbs: listedVerbs, filter: { subject: chosen, kind, contains } }}
          />
        </div>
        <Loaded live={live}>
          {({ gaps, next }) => (
            <>
              {gaps.length > 0 && (
                <Notice tone="warning">
                  This list may lack something. <Prose of={gaps.map(sentence).join(" ")} />
                </Notice>
              )}
              <Table
                label="Stuck work"
                rows={rows}
                keyOf={(row) => itemKey(row.stuck.item)}
                columns={columns}
                ticks={ticks}
                empty={
                  filtered ? (
                    <Empty icon="search" title="Nothing stuck matches">
                      Change the filter, or <a href={href("stuck")}>show all stuck work</a>.
                    </Empty>
                  ) : (
                    <Empty icon="check" title="Nothing is stuck">
                      Work that keeps failing, or needs your decision, appears here by itself.
                    </Empty>
                  )
                }
              />
              <Pager next={next} />
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
