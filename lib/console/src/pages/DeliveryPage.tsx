import { ActionButton } from "../actions/buttons";
import { useLive } from "../api/live";
import type { Arrival, DeliveryState, DeliveryTrace } from "../api/types";
import { count } from "../format";
import { href, useParams } from "../route";
import { Badge, StateBadge, type Tone } from "../ui/Badge";
import { Icon } from "../ui/Icon";
import { Card, Empty, Fact, Facts, Notice, PageHeader } from "../ui/layout";
import { PlaceLink } from "../ui/links";
import { Loaded } from "../ui/Loaded";
import { Name, Prose } from "../ui/Text";
import { Value } from "../ui/Value";
import { When } from "../ui/When";

const departures: Record<DeliveryState, string> = {
  Waiting: "It waits behind an earlier delivery to the same actor.",
  Sent: "It is sent again and again, until the receiver confirms or rejects it.",
  Rejected: "The receiver has rejected it, and the sender’s onRejected has still to take effect.",
  PartlyDone: "It is held until you decide: the receiver stored something, and then failed.",
  PartlyCompensated:
    "It is held until you decide: the sender’s onRejected stored something, and then failed.",
  Restored:
    "It is held until you decide: this store was restored, so the peer may have handled it already.",
};

const arrivals: Record<Arrival, [Tone, string, string]> = {
  None: ["neutral", "No receipt", "The receiver has no record of having handled it."],
  Handled: ["good", "Handled", "The receiver has handled it. Only the confirmation is missing."],
  Rejected: ["warning", "Rejected", "The receiver has refused it for good."],
  PartlyDone: ["bad", "Partly done", "Look at the receiver’s events to see how far it got."],
  Unknown: ["neutral", "Unknown", "This program cannot tell what the receiver has done."],
};

function Ends({ trace: { sender, delivery, arrival, reason } }: { trace: DeliveryTrace }) {
  const [tone, name, meaning] = arrivals[arrival];
  return (
    <div class="ends">
      <Card title="Sender" aside={<StateBadge state={delivery.state} />} padded>
        <strong>
          <PlaceLink place={sender} />
        </strong>
        <p class="muted">{departures[delivery.state]}</p>
        <Facts>
          <Fact name="Made">
            <When time={delivery.since} as="exact" />
          </Fact>
          <Fact name="Attempts">{count(delivery.attempts)}</Fact>
          <Fact name="Next try">
            <When time={delivery.nextTry} />
          </Fact>
        </Facts>
      </Card>
      <Icon name="arrow" />
      <Card title="Receiver" aside={<Badge tone={tone}>{name}</Badge>} padded>
        <strong>
          <PlaceLink place={delivery.destination} />
        </strong>
        <p class="muted">{meaning}</p>
        {reason && reason !== delivery.reason && (
          <p>
            <Prose of={reason} />
          </p>
        )}
      </Card>
    </div>
  );
}

export function DeliveryPage() {
  const { kind = "", id = "", delivery: part = "" } = useParams();
  const live = useLive("delivery", { kind, id, delivery: part });
  const sender = href("actor", { kind, id });
  return (
    <>
      <PageHeader
        title="Delivery"
        trail={[
          ["Stuck work", href("stuck")],
          [id, sender],
        ]}
        about={
          <code>
            <Name of={part} />
          </code>
        }
      >
        {live.data?.verbs.map((verb) => (
          <ActionButton
            key={verb}
            verb={verb}
            items={[{ subject: "Delivery", kind, id, part }]}
            primary={verb === "Retry"}
          />
        ))}
      </PageHeader>
      <Loaded
        live={live}
        missing={
          <Card>
            <Empty icon="check" title="This delivery is not pending">
              Its sender forgets a delivery once it is settled. The{" "}
              <a href={sender}>sender’s page</a> has those that remain.
            </Empty>
          </Card>
        }
      >
        {(trace) => (
          <>
            {trace.delivery.reason && (
              <Notice tone="warning">
                <Prose of={trace.delivery.reason} limit={600} />
              </Notice>
            )}
            <Ends trace={trace} />
            <Card title="Message" padded>
              <Value of={trace.delivery.message} />
            </Card>
          </>
        )}
      </Loaded>
    </>
  );
}
