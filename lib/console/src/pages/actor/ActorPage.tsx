import { ActionButton } from "../../actions/buttons";
import { get } from "../../api/client";
import { usePolled } from "../../api/live";
import type { ActorView, EventView, Page } from "../../api/types";
import { count } from "../../format";
import { href, useParams } from "../../route";
import { isLibrarys, isWorkflow, useKind } from "../../system";
import { StateBadge, tones } from "../../ui/Badge";
import { Card, Empty, Fact, Facts, Notice, PageHeader } from "../../ui/layout";
import { Loaded } from "../../ui/Loaded";
import { Pager, Table } from "../../ui/Table";
import { Name, Prose } from "../../ui/Text";
import { Value } from "../../ui/Value";
import { When } from "../../ui/When";
import { Deliveries, Timers } from "./pending";
import { actorVerbs } from "./verbs";

function Summary({ actor }: { actor: ActorView }) {
  return (
    <Card padded>
      <Facts>
        {actor.persistent ? (
          <Fact name="Last event">{count(actor.lastEvent)}</Fact>
        ) : (
          <Fact name="Persistent">No</Fact>
        )}
        {actor.deletedUpTo > 0 && <Fact name="Deleted up to">{count(actor.deletedUpTo)}</Fact>}
        {actor.persistent && (
          <Fact name="Snapshots">
            {actor.snapshots.length > 0 ? `At event ${actor.snapshots.join(", ")}` : "None"}
          </Fact>
        )}
        <Fact name="In its mailbox">{count(actor.queuedMessages)}</Fact>
        <Fact name="Restarts">{count(actor.restarts)}</Fact>
        {actor.node && (
          <Fact name="Node">
            <Name of={actor.node} />
          </Fact>
        )}
      </Facts>
    </Card>
  );
}

function Events({ events }: { events: Page<EventView> }) {
  return (
    <Card title="Events" aside={<span class="muted">Newest first</span>}>
      <Table
        label="Events"
        rows={events.items}
        keyOf={({ number }) => number}
        columns={[
          { name: "Number", role: "number", cell: ({ number }) => count(number) },
          { name: "Stored", cell: ({ time }) => <When time={time} /> },
          { name: "Event", role: "wide", cell: ({ event }) => <Value of={event} compact /> },
          {
            name: "Tags",
            cell: ({ tags }) => tags.length > 0 && <Name of={tags.join(", ")} limit={40} />,
          },
        ]}
        empty={
          <Empty icon="audit" title="No events">
            It has stored none, or they have been deleted.
          </Empty>
        }
      />
      <Pager next={events.next} />
    </Card>
  );
}

export function ActorPage() {
  const { kind = "", id = "", after } = useParams();
  const known = useKind(kind, id);
  const live = usePolled(after ?? "", async (signal) => {
    const actor = await get("actor", { kind, id }, signal);
    return {
      actor,
      events: actor.persistent ? await get("events", { kind, id, after }, signal) : undefined,
    };
  });
  const view = live.data?.actor;
  const trail: [string, string][] = [["Actors", href("actors")]];
  if (kind) trail.push([kind, href("actors", { kind })]);
  return (
    <>
      <PageHeader title={id} trail={trail} badge={view && <StateBadge state={view.phase} />}>
        {isWorkflow(known) && (
          <a class="button" href={href("run", { kind, id })}>
            Show as a run
          </a>
        )}
        {view &&
          actorVerbs(known)
            .filter((verb) => view.persistent || verb === "Restart")
            .map((verb) => (
              <ActionButton
                key={verb}
                verb={verb}
                items={[{ subject: "Actor", kind, id, part: "" }]}
                primary={verb === "Restart" && view.phase === "Failed"}
              />
            ))}
      </PageHeader>
      <Loaded
        live={live}
        missing={
          <Card>
            <Empty icon="search" title="There is no such actor">
              It is not in memory and has stored nothing.{" "}
              <a href={href("search", { text: id })}>Search for its id</a> in all kinds.
            </Empty>
          </Card>
        }
      >
        {({ actor, events }) => (
          <>
            {actor.reason && (
              <Notice tone={tones[actor.phase]}>
                <Prose of={actor.reason} limit={600} />
              </Notice>
            )}
            <Summary actor={actor} />
            <Deliveries actor={actor} />
            <Timers actor={actor} />
            {actor.persistent && (actor.state || !isLibrarys(known)) && (
              <Card
                title="State"
                padded
                aside={
                  actor.state && (
                    <span class="muted">
                      After event {count(actor.stateAt)}
                      {actor.stateAt < actor.lastEvent && ` of ${count(actor.lastEvent)}`}
                    </span>
                  )
                }
              >
                {actor.state ? (
                  <Value of={actor.state} />
                ) : (
                  <p class="muted">
                    Its state is not a record, or only its program can replay it. Its events are
                    below.
                  </p>
                )}
              </Card>
            )}
            {events && <Events events={events} />}
          </>
        )}
      </Loaded>
    </>
  );
}
