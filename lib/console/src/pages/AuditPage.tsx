import { Examples, Failures, Target } from "../actions/Target";
import { useLive } from "../api/live";
import type { AuditEntry, Filter } from "../api/types";
import { count, words } from "../format";
import { useParams } from "../route";
import { Badge } from "../ui/Badge";
import { Card, Empty, PageHeader } from "../ui/layout";
import { Loaded } from "../ui/Loaded";
import { Pager, Table, type Column } from "../ui/Table";
import { Name, Prose } from "../ui/Text";
import { When } from "../ui/When";

function described({ kind, contains, state, prefix }: Filter): string {
  const parts = [
    state ? state.toLowerCase() : typeof prefix !== "string" && "stuck",
    kind && `of kind “${kind}”`,
    contains && `with “${contains}”`,
    prefix && `whose ids start with “${prefix}”`,
  ];
  return ["All", ...parts.filter(Boolean)].join(" ");
}

function Subjects({
  entry: { items, chosen, filter, detail, failures, failed },
}: {
  entry: AuditEntry;
}) {
  return (
    <>
      <Target action={{ items }} chosen={chosen} linked />
      {detail && (
        <div class="sub">
          <Prose of={detail} />
        </div>
      )}
      {filter && (
        <div class="sub">
          <Name of={described(filter)} limit={300} />
        </div>
      )}
      {chosen > 1 && (
        <details class="sub">
          <summary>Which</summary>
          <Examples items={items} of={chosen} />
        </details>
      )}
      {failed > 0 && (
        <details class="sub">
          <summary>What failed</summary>
          <Failures failures={failures} of={failed} />
        </details>
      )}
    </>
  );
}

function Result({ entry: { ended, done, failed } }: { entry: AuditEntry }) {
  if (ended === null) return <Badge tone="warning">Not finished</Badge>;
  if (failed === 0) return <Badge tone="good">Done</Badge>;
  return <Badge tone="bad">{done > 0 ? `${count(failed)} failed` : "Failed"}</Badge>;
}

const columns: Column<AuditEntry>[] = [
  { name: "Action", cell: ({ verb }) => <strong>{words(verb)}</strong> },
  { name: "On", role: "main", cell: (entry) => <Subjects entry={entry} /> },
  { name: "Result", cell: (entry) => <Result entry={entry} /> },
  { name: "Note", role: "wide", cell: ({ note }) => note && <Prose of={note} /> },
  {
    name: "From",
    cell: ({ client, node }) => (
      <>
        <Name of={client} />
        {node && (
          <div class="sub">
            on <Name of={node} />
          </div>
        )}
      </>
    ),
  },
  { name: "When", cell: ({ time }) => <When time={time} as="exact" /> },
];

export function AuditPage() {
  const live = useLive("audit", { after: useParams().after });
  return (
    <>
      <PageHeader
        title="Audit log"
        about="Every action from the console, the command or the API, newest first."
      />
      <Card>
        <Loaded live={live}>
          {({ items, next }) => (
            <>
              <Table
                label="Audit log"
                rows={items}
                keyOf={({ number }) => number}
                columns={columns}
                empty={
                  <Empty icon="audit" title="No actions yet">
                    Each retry, signal, backup and other action is recorded here, with your note.
                  </Empty>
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
