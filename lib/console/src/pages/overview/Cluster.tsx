import { RowActions } from "../../actions/buttons";
import type { ClusterView, NodeView, PeerView } from "../../api/types";
import { bytes, count } from "../../format";
import { Badge, StateBadge } from "../../ui/Badge";
import { Card } from "../../ui/layout";
import { Table } from "../../ui/Table";
import { Name, plain, Prose } from "../../ui/Text";
import { When } from "../../ui/When";

const nameOf = (node: NodeView) => node.name || "This process";

export function Nodes({ cluster: { nodes, partitionCount } }: { cluster: ClusterView }) {
  if (nodes.length === 0) return null;
  const ifUp = (text: (node: NodeView) => string) => (node: NodeView) =>
    node.problem ? "" : text(node);
  return (
    <Card title="Nodes">
      <Table
        label="Nodes"
        rows={nodes}
        keyOf={(node) => node.name}
        columns={[
          {
            name: "Node",
            role: "main",
            cell: (node) => (
              <>
                <Name of={nameOf(node)} />
                {node.self && nodes.length > 1 && <span class="muted"> (this one)</span>}
                {node.address && (
                  <div class="sub">
                    <Name of={node.address} />
                  </div>
                )}
              </>
            ),
          },
          {
            name: "State",
            role: "wide",
            cell: ({ problem }) =>
              problem ? (
                <>
                  <Badge tone="bad">No answer</Badge> <Prose of={problem} />
                </>
              ) : (
                <Badge tone="good">Up</Badge>
              ),
          },
          {
            name: "Up for",
            cell: (node) => !node.problem && <When time={node.started} as="age" />,
          },
          partitionCount > 0 && {
            name: "Partitions",
            role: "number",
            cell: (node) => count(node.partitions.length),
          },
          { name: "Threads", role: "number", cell: ifUp((node) => count(node.threads)) },
          {
            name: "Loaded actors",
            role: "number",
            cell: ifUp((node) => count(node.metrics.loadedActors)),
          },
          {
            name: "Backlog",
            role: "number",
            cell: ifUp((node) => bytes(node.metrics.memoryBytes)),
          },
        ]}
      />
    </Card>
  );
}

export function Partitions({ cluster: { nodes, partitionCount } }: { cluster: ClusterView }) {
  if (partitionCount === 0) return null;
  const holders = new Map(
    nodes.flatMap((node, at) =>
      node.partitions.map((partition) => [partition, { node, at }] as const),
    ),
  );
  const swatch = (at: number | undefined) =>
    at === undefined ? "swatch vacant" : `swatch holder-${at % 6}`;
  return (
    <Card
      title="Partitions"
      aside={
        <span class="muted">
          {count(holders.size)} of {count(partitionCount)} are held
        </span>
      }
      padded
    >
      <div class="partitions" aria-hidden="true">
        {Array.from({ length: Math.min(partitionCount, 4096) }, (_, partition) => {
          const holder = holders.get(partition);
          return (
            <span
              key={partition}
              class={swatch(holder?.at)}
              title={`${partition}: ${holder ? plain(nameOf(holder.node)) : "no node"}`}
            />
          );
        })}
      </div>
      <p class="legend">
        {nodes.map((node, at) => (
          <span key={node.name}>
            <span class={swatch(at)} /> <Name of={nameOf(node)} />
          </span>
        ))}
        {holders.size < partitionCount && (
          <span>
            <span class={swatch(undefined)} /> No node
          </span>
        )}
      </p>
    </Card>
  );
}

function PeerState({ peer }: { peer: PeerView }) {
  if (peer.storeChanged) return <StateBadge state="StoreChanged" />;
  return peer.connected ? (
    <Badge tone="good">Connected</Badge>
  ) : (
    <Badge tone="warning">Not connected</Badge>
  );
}

export function Peers({ cluster: { nodes } }: { cluster: ClusterView }) {
  // Each node is a peer of all the others, which is worth a row only if they cannot connect.
  const isListed = (peer: PeerView) =>
    !peer.connected || !nodes.some(({ name }) => name === peer.name);
  const rows = nodes.flatMap((node) => node.peers.filter(isListed).map((peer) => ({ node, peer })));
  if (rows.length === 0) return null;
  return (
    <Card title="Peers">
      <Table
        label="Peers"
        rows={rows}
        keyOf={({ node, peer }) => `${node.name}/${peer.name}`}
        columns={[
          {
            name: "Peer",
            role: "main",
            cell: ({ peer }) => (
              <>
                <Name of={peer.name} />
                <div class="sub">
                  <Name of={peer.address} />
                </div>
              </>
            ),
          },
          nodes.length > 1 && { name: "Of node", cell: ({ node }) => <Name of={node.name} /> },
          { name: "State", cell: ({ peer }) => <PeerState peer={peer} /> },
          {
            name: "Reason",
            role: "wide",
            cell: ({ peer }) => peer.reason && <Prose of={peer.reason} />,
          },
          {
            name: "Actions",
            role: "actions",
            cell: ({ peer }) =>
              peer.storeChanged && (
                <RowActions
                  item={{ subject: "Peer", kind: "", id: peer.name, part: "" }}
                  verbs={["Accept"]}
                />
              ),
          },
        ]}
      />
    </Card>
  );
}
