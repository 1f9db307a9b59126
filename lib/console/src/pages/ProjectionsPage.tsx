import { ActionButton } from "../actions/buttons";
import { useLive } from "../api/live";
import type { Build, Item, ProjectionStatus } from "../api/types";
import { count, counted } from "../format";
import { href, useParams } from "../route";
import { StateBadge, tones } from "../ui/Badge";
import { Card, Empty, Fact, Facts, Notice, PageHeader } from "../ui/layout";
import { PlaceLink } from "../ui/links";
import { Loaded } from "../ui/Loaded";
import { Meter } from "../ui/Meter";

import { Name, Prose } from "../ui/Text";
import { When } from "../ui/When";

function BuildView({ item, build, role }: { item: Item; build: Build; role: string }) {
  const { problem } = build;
  return (
    <div class="build" role="group" aria-label={role}>
      <Facts>
        <Fact name={role}>
          <StateBadge state={build.phase} />
        </Fact>
        <Fact name="Lag">{build.lag === 0 ? "Caught up" : counted(build.lag, "event")}</Fact>
        <Fact name="Position">{count(build.position)}</Fact>
        <Fact name="Generation">{count(build.generation)}</Fact>
        {build.oldestUnread !== null && (
          <Fact name="Oldest unread">
            <When time={build.oldestUnread} />
          </Fact>
        )}
        {build.skipped > 0 && <Fact name="Skipped">{counted(build.skipped, "event")}</Fact>}
      </Facts>
      <Meter
        label="Events handled"
        value={build.position}
        limit={build.position + build.lag}
        tone={build.phase === "Running" ? "good" : "warning"}
      />
      {problem && (
        <Notice tone={tones[build.phase]}>
          <strong>
            <Prose of={problem.reason} limit={600} />
          </strong>
          <p>
            {problem.id && (
              <>
                At event {count(problem.number)} of{" "}
                <PlaceLink place={{ peer: "", kind: problem.kind, id: problem.id }} />.{" "}
              </>
            )}
            It first failed <When time={problem.since} />, and has made{" "}
            {counted(problem.attempts, "attempt")}.
            {problem.nextTry !== null && (
              <>
                {" "}
                The next is <When time={problem.nextTry} />.
              </>
            )}
          </p>
          <div class="buttons">
            <ActionButton verb="Retry" items={[item]} />
            {problem.position > 0 && (
              <ActionButton verb="Skip" items={[{ ...item, part: String(problem.position) }]} />
            )}
          </div>
        </Notice>
      )}
    </div>
  );
}

function Projection({
  status: { name, tag, live, rebuild, canRebuild },
}: {
  status: ProjectionStatus;
}) {
  const item: Item = { subject: "Projection", kind: "", id: name, part: "" };
  return (
    <Card
      title={<Name of={name} />}
      padded
      aside={
        <>
          <span class="muted grow">
            follows the tag{" "}
            <code>
              <Name of={tag} />
            </code>
          </span>
          <div class="buttons">
            <ActionButton verb={live.phase === "Paused" ? "Resume" : "Pause"} items={[item]} />
            {(rebuild !== null || canRebuild) && (
              <ActionButton verb={rebuild ? "CancelRebuild" : "Rebuild"} items={[item]} />
            )}
          </div>
        </>
      }
    >
      <BuildView item={item} build={live} role="In use" />
      {rebuild && <BuildView item={item} build={rebuild} role="Rebuild" />}
    </Card>
  );
}

export function ProjectionsPage() {
  const { name } = useParams();
  const live = useLive("projections");
  return (
    <>
      {name ? (
        <PageHeader title={name} trail={[["Projections", href("projections")]]} />
      ) : (
        <PageHeader
          title="Projections"
          about="Each follows the events of one tag. Its lag is how many it has still to handle."
        />
      )}
      <Loaded live={live}>
        {({ items }) => {
          const shown = items.filter((status) => !name || status.name === name);
          return (
            <>
              {shown.map((status) => (
                <Projection key={status.name} status={status} />
              ))}
              {shown.length === 0 && (
                <Card>
                  <Empty icon="projections" title={name ? "No such projection" : "No projections"}>
                    Start one in the program, with <code>projection::intoState</code>,{" "}
                    <code>intoPostgres</code> or <code>forEach</code>.
                  </Empty>
                </Card>
              )}
            </>
          );
        }}
      </Loaded>
    </>
  );
}
