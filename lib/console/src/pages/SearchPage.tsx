import { capital, nouns } from "../actions/verbs";
import { useLive } from "../api/live";
import { useParams } from "../route";
import { Card, Empty, PageHeader } from "../ui/layout";
import { ItemLink } from "../ui/links";
import { Loaded } from "../ui/Loaded";
import { Table } from "../ui/Table";
import { Name } from "../ui/Text";
import { itemKey } from "../ui/ticks";

const limit = 50;

function Results({ text }: { text: string }) {
  const live = useLive("search", { text, limit }, 10_000);
  return (
    <Loaded live={live}>
      {({ items }) => (
        <>
          <Table
            label="Results"
            rows={items}
            keyOf={itemKey}
            columns={[
              {
                name: "Type",
                cell: ({ subject }) => (
                  <span class="muted">
                    {subject === "DeadLetter" ? "Queue" : capital(nouns[subject][0])}
                  </span>
                ),
              },
              { name: "Id", role: "wide", cell: (item) => <ItemLink item={item} /> },
            ]}
            empty={
              <Empty icon="search" title="Nothing has that id">
                Type the start of an id, without its kind. Capitals count.
              </Empty>
            }
          />
          {items.length === limit && (
            <p class="pager muted">
              These are the first {limit}. Type more of the id to see others.
            </p>
          )}
        </>
      )}
    </Loaded>
  );
}

export function SearchPage() {
  const { text } = useParams();
  return (
    <>
      <PageHeader
        title="Search"
        about={
          text && (
            <>
              Ids that start with{" "}
              <code>
                <Name of={text} />
              </code>
            </>
          )
        }
      />
      <Card>
        {text ? (
          <Results text={text} />
        ) : (
          <Empty icon="search" title="Search by id">
            Press <kbd>/</kbd> and type the start of the id of a run, an actor, a schedule or a
            queue.
          </Empty>
        )}
      </Card>
    </>
  );
}
