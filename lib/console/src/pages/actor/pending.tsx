// What an actor has still to do.
import { RowActions } from "../../actions/buttons";
import type { ActorView, DeliveryView, Item } from "../../api/types";
import { count } from "../../format";
import { hrefOf } from "../../route";
import { useKind } from "../../system";
import { StateBadge } from "../../ui/Badge";
import { Card } from "../../ui/layout";
import { PlaceLink, shortDelivery } from "../../ui/links";
import { Table } from "../../ui/Table";
import { Name, Prose } from "../../ui/Text";
import { Value } from "../../ui/Value";
import { When } from "../../ui/When";
import { deliveryVerbs, timerVerbs } from "./verbs";

const shownOf = (shown: number, all: number) => (
  <span class="muted">
    {shown < all ? `The first ${count(shown)} of ${count(all)}` : count(all)}
  </span>
);

function Message({ of: { message, reason } }: { of: Pick<DeliveryView, "message" | "reason"> }) {
  return (
    <>
      <Value of={message} compact />
      {reason && (
        <div class="sub bad-text">
          <Prose of={reason} />
        </div>
      )}
    </>
  );
}

export function Deliveries({
  actor: { kind, id, deliveries, deliveryCount },
}: {
  actor: ActorView;
}) {
  if (deliveries.length === 0) return null;
  const itemOf = (delivery: DeliveryView): Item => ({
    subject: "Delivery",
    kind,
    id,
    part: delivery.id,
  });
  return (
    <Card title="Unsettled deliveries" aside={shownOf(deliveries.length, deliveryCount)}>
      <Table
        label="Deliveries"
        rows={deliveries}
        keyOf={(delivery) => delivery.id}
        columns={[
          {
            name: "Delivery",
            role: "main",
            cell: (delivery) => (
              <>
                <a href={hrefOf(itemOf(delivery))}>{shortDelivery(delivery.id)}</a>
                <div class="sub">
                  To <PlaceLink place={delivery.destination} />
                </div>
              </>
            ),
          },
          { name: "State", cell: ({ state }) => <StateBadge state={state} /> },
          { name: "Message", role: "wide", cell: (delivery) => <Message of={delivery} /> },
          { name: "Age", cell: ({ since }) => <When time={since} as="age" /> },
          { name: "Attempts", role: "number", cell: ({ attempts }) => count(attempts) },
          { name: "Next try", cell: ({ nextTry }) => <When time={nextTry} /> },
          {
            name: "Actions",
            role: "actions",
            cell: (delivery) => (
              <RowActions item={itemOf(delivery)} verbs={deliveryVerbs[delivery.state]} />
            ),
          },
        ]}
      />
    </Card>
  );
}

export function Timers({ actor: { kind, id, timers, timerCount } }: { actor: ActorView }) {
  const known = useKind(kind, id);
  if (timers.length === 0) return null;
  return (
    <Card title="Timers" aside={shownOf(timers.length, timerCount)}>
      <Table
        label="Timers"
        rows={timers}
        keyOf={({ key }) => key}
        columns={[
          { name: "Key", role: "main", cell: ({ key }) => <Name of={key} /> },
          { name: "Due", cell: ({ due }) => <When time={due} /> },
          { name: "Message", role: "wide", cell: (timer) => <Message of={timer} /> },
          { name: "Failures", role: "number", cell: ({ attempts }) => count(attempts) },
          { name: "Next try", cell: ({ nextTry }) => <When time={nextTry} /> },
          {
            name: "Actions",
            role: "actions",
            cell: ({ key, attempts }) => (
              <RowActions
                item={{ subject: "Timer", kind, id, part: key }}
                verbs={timerVerbs(known, attempts > 0)}
              />
            ),
          },
        ]}
      />
    </Card>
  );
}
