import { BulkActions, RowActions } from "../actions/buttons";
import { useLive } from "../api/live";
import type { DeadLetter, Item, Verb } from "../api/types";
import { count } from "../format";
import { href, useParams } from "../route";
import { Badge } from "../ui/Badge";
import { Card, Empty, PageHeader } from "../ui/layout";
import { Loaded } from "../ui/Loaded";
import { Pager, Table } from "../ui/Table";
import { Name, Prose } from "../ui/Text";
import { useTicks } from "../ui/ticks";
import { When } from "../ui/When";

const verbs: Verb[] = ["Requeue", "Discard"];

export function DeadLettersPage() {
  const { broker = "", queue = "", after } = useParams();
  const live = useLive("dead-letters", { broker, queue, after });
  const rows = live.data?.items ?? [];
  const all: Item = { subject: "DeadLetter", kind: broker, id: queue, part: "" };
  const itemOf = ({ id }: DeadLetter) => ({ ...all, part: String(id) });
  const ticks = useTicks(rows, itemOf);
  return (
    <>
      <PageHeader
        title={`Dead letters of ${queue}`}
        trail={[["Queues", href("queues")]]}
        about="They stay, and take up the queue’s room, until you requeue or discard them. Bodies are cut at 16 KiB."
      />
      <Card>
        {rows.length > 0 && (
          <div class="toolbar">
            <BulkActions ticked={ticks.items} verbs={verbs} whole={{ verbs, items: [all] }} />
          </div>
        )}
        <Loaded live={live}>
          {({ next }) => (
            <>
              <Table
                label="Dead letters"
                rows={rows}
                keyOf={({ id }) => id}
                ticks={ticks}
                columns={[
                  { name: "Id", cell: ({ id }) => id },
                  {
                    name: "Body",
                    role: "wide",
                    cell: ({ body, damaged }) =>
                      damaged ? (
                        <Badge tone="bad">Damaged in the store</Badge>
                      ) : (
                        <code class="json">
                          <Prose of={body} />
                        </code>
                      ),
                  },
                  { name: "Key", cell: ({ key }) => key && <Name of={key} limit={24} /> },
                  { name: "Attempts", role: "number", cell: ({ attempts }) => count(attempts) },
                  {
                    name: "Sent",
                    cell: ({ sentAt, damaged }) => <When time={damaged ? null : sentAt} />,
                  },
                  {
                    name: "Actions",
                    role: "actions",
                    cell: (letter) => <RowActions item={itemOf(letter)} verbs={verbs} />,
                  },
                ]}
                empty={
                  <Empty icon="check" title="No dead letters">
                    A message that uses up its attempts appears here.{" "}
                    <a href={href("queues")}>Back to the queues</a>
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
