import { RowActions } from "../actions/buttons";
import { useLive } from "../api/live";
import type { BrokerView, QueueStats } from "../api/types";
import { bytes, count, sentence } from "../format";
import { href } from "../route";
import { Card, Empty, Notice, PageHeader } from "../ui/layout";
import { Loaded } from "../ui/Loaded";
import { Table, type Column } from "../ui/Table";
import { Name, Prose } from "../ui/Text";

function counter(name: string, field: Exclude<keyof QueueStats, "name">): Column<QueueStats> {
  return {
    name,
    role: "number",
    cell: (queue) => (queue[field] ? count(queue[field]) : <span class="muted">0</span>),
  };
}

function Broker({ broker: { name: broker, stats, problem } }: { broker: BrokerView }) {
  return (
    <Card
      title={
        <>
          Broker <Name of={broker} />
        </>
      }
      aside={!problem && <span class="muted">{bytes(stats.historyBytes)} in the store</span>}
    >
      {problem && (
        <Notice tone="bad">
          Its queues cannot be shown. <Prose of={sentence(problem)} />
        </Notice>
      )}
      {stats.compactionError && (
        <Notice tone="warning">
          It cannot delete its history. <Prose of={sentence(stats.compactionError)} />
        </Notice>
      )}
      <Table
        label="Queues"
        rows={stats.queues}
        keyOf={({ name }) => name}
        columns={[
          { name: "Queue", role: "main", cell: ({ name }) => <Name of={name} /> },
          counter("Ready", "ready"),
          counter("In flight", "inFlight"),
          counter("Delayed", "delayed"),
          counter("Behind a key", "blocked"),
          counter("Idle receivers", "waitingReceivers"),
          { name: "Size", role: "number", cell: (queue) => bytes(queue.bytes) },
          {
            name: "Dead letters",
            role: "number",
            cell: ({ name, dead }) =>
              dead ? (
                <a
                  class="tally bad"
                  href={href("dead-letters", { broker, queue: name })}
                  aria-label={`Dead letters: ${dead}`}
                >
                  {count(dead)}
                </a>
              ) : (
                <span class="muted">0</span>
              ),
          },
          {
            name: "Actions",
            role: "actions",
            cell: ({ name, dead }) =>
              dead > 0 && (
                <RowActions
                  item={{ subject: "DeadLetter", kind: broker, id: name, part: "" }}
                  verbs={["Requeue", "Discard"]}
                />
              ),
          },
        ]}
        empty={
          !problem && (
            <Empty icon="queues" title="All its queues are empty">
              A queue is listed while it has a message or a waiting receiver.
            </Empty>
          )
        }
      />
    </Card>
  );
}

export function QueuesPage() {
  const live = useLive("queues");
  return (
    <>
      <PageHeader
        title="Queues"
        about="Messages by state. One that uses up its attempts becomes a dead letter."
      />
      <Loaded live={live}>
        {({ items }) => (
          <>
            {items.map((broker) => (
              <Broker key={broker.name} broker={broker} />
            ))}
            {items.length === 0 && (
              <Card>
                <Empty icon="queues" title="No broker">
                  Start one with <code>queue::spawnBroker</code>, or run{" "}
                  <code>perdure queue serve</code>.
                </Empty>
              </Card>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
