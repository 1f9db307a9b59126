import { BulkActions } from "../actions/buttons";
import { useLive } from "../api/live";
import type { ActorRow, Item, KindView } from "../api/types";
import { count } from "../format";
import { href, useParams } from "../route";
import { isLibrarys, isWorkflow, useKind, useSystem } from "../system";
import { Badge } from "../ui/Badge";
import { TextFilter } from "../ui/filters";
import { Card, Empty, PageHeader } from "../ui/layout";
import { Loaded } from "../ui/Loaded";
import { Pager, Table } from "../ui/Table";
import { Name } from "../ui/Text";
import { useTicks } from "../ui/ticks";
import { actorVerbs } from "./actor/verbs";

function KindTable({ title, kinds }: { title: string; kinds: KindView[] }) {
  if (kinds.length === 0) return null;
  return (
    <Card title={title}>
      <Table
        label={title}
        rows={kinds}
        keyOf={({ name, spawned }) => `${String(spawned)} ${name}`}
        columns={[
          {
            name: "Name",
            role: "main",
            cell: ({ name, spawned }) => (
              <a href={spawned ? href("actor", { id: name }) : href("actors", { kind: name })}>
                <Name of={name} />
              </a>
            ),
          },
          {
            name: "Type",
            cell: (kind) => (kind.spawned ? "One actor" : isWorkflow(kind) ? "Runs" : "Entities"),
          },
          {
            name: "State",
            role: "wide",
            cell: ({ stateType, hosted }) => (
              <>
                {stateType ? (
                  <code>
                    <Name of={stateType} />
                  </code>
                ) : (
                  <span class="muted">—</span>
                )}{" "}
                {!hosted && <Badge tone="neutral">Only in the store</Badge>}
              </>
            ),
          },
        ]}
      />
    </Card>
  );
}

const isPrograms = (kind: KindView) => isWorkflow(kind) || !isLibrarys(kind);

function Kinds() {
  return (
    <>
      <PageHeader
        title="Actors"
        about="Choose a kind to list its entities. Looking at one does not wake it."
      />
      <Loaded live={useSystem().kinds}>
        {(kinds) =>
          kinds.length === 0 ? (
            <Card>
              <Empty icon="actors" title="No actors">
                They appear here once the program calls <code>host</code> or <code>spawn</code>.
              </Empty>
            </Card>
          ) : (
            <>
              <KindTable title="Your actors" kinds={kinds.filter(isPrograms)} />
              <KindTable title="Perdure’s own" kinds={kinds.filter((kind) => !isPrograms(kind))} />
            </>
          )
        }
      </Loaded>
    </>
  );
}

const itemOf = ({ kind, id }: ActorRow): Item => ({ subject: "Actor", kind, id, part: "" });

function Entities({ kind }: { kind: string }) {
  const { prefix = "", after } = useParams();
  const live = useLive("actors", { kind, prefix, after });
  const rows = live.data?.items ?? [];
  const ticks = useTicks(rows, itemOf);
  const verbs = actorVerbs(useKind(kind, ""));
  return (
    <>
      <PageHeader
        title={kind}
        trail={[["Actors", href("actors")]]}
        about="The entities of this kind that have stored something, by id."
      />
      <Card>
        <div class="toolbar">
          <TextFilter param="prefix" label="Id starts with" />
          <BulkActions
            ticked={ticks.items}
            verbs={verbs}
            whole={
              rows.length > 0 ? { verbs, filter: { subject: "Actor", kind, prefix } } : undefined
            }
          />
        </div>
        <Loaded live={live}>
          {({ next }) => (
            <>
              <Table
                label="Entities"
                rows={rows}
                keyOf={({ id }) => id}
                ticks={ticks}
                columns={[
                  {
                    name: "Id",
                    role: "main",
                    cell: ({ id }) => (
                      <a href={href("actor", { kind, id })}>
                        <Name of={id} />
                      </a>
                    ),
                  },
                  {
                    name: "Pending",
                    role: "wide",
                    cell: ({ pending }) =>
                      pending && <Badge tone="active">Deliveries or timers</Badge>,
                  },
                  {
                    name: "Events kept",
                    role: "number",
                    cell: (row) => count(row.lastEvent - row.deletedUpTo),
                  },
                  { name: "Last event", role: "number", cell: (row) => count(row.lastEvent) },
                ]}
                empty={
                  prefix ? (
                    <Empty icon="search" title="No id starts with that">
                      Ids are matched exactly, capitals included.
                    </Empty>
                  ) : (
                    <Empty icon="actors" title="No stored entities">
                      An entity is listed from its first write. One that is not persistent never is.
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

export function ActorsPage() {
  const { kind } = useParams();
  return kind ? <Entities kind={kind} /> : <Kinds />;
}
