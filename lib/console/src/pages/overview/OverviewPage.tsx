import { ActionButton } from "../../actions/buttons";
import type { StoreView } from "../../api/types";
import { bytes, count } from "../../format";
import { useSystem } from "../../system";
import { Card, Fact, Facts, PageHeader } from "../../ui/layout";
import { Loaded } from "../../ui/Loaded";
import { Name } from "../../ui/Text";
import { Nodes, Partitions, Peers } from "./Cluster";
import { Findings } from "./Findings";
import { Plots } from "./Plots";

function Store({ store }: { store: StoreView }) {
  if (!store.place)
    return (
      <Card title="Store" padded>
        <p class="muted">This program has no journal, so it stores nothing.</p>
      </Card>
    );
  return (
    <Card
      title="Store"
      aside={
        <ActionButton verb="Backup" items={[{ subject: "Store", kind: "", id: "", part: "" }]} />
      }
      padded
    >
      <Facts>
        <Fact name="Place">
          <Name of={store.place} limit={300} />
        </Fact>
        <Fact name="Size">
          {bytes(store.bytes)}
          {store.limitBytes > 0 && ` of ${bytes(store.limitBytes)}`}
        </Fact>
        <Fact name="Generation">{count(store.generation)}</Fact>
        <Fact name="Id">
          <code>{store.id}</code>
        </Fact>
      </Facts>
    </Card>
  );
}

export function OverviewPage() {
  const { overview: live, session } = useSystem();
  return (
    <>
      <PageHeader title="Overview" />
      <Loaded live={live}>
        {(overview) => (
          <>
            <Findings overview={overview} />
            {!session.atRest && <Plots overview={overview} />}
            <Nodes cluster={overview.cluster} />
            <Partitions cluster={overview.cluster} />
            <Peers cluster={overview.cluster} />
            <Store store={overview.store} />
          </>
        )}
      </Loaded>
    </>
  );
}
