import type { StuckCount } from "./actions";
import type { Subject, Time } from "./common";

export type Health = "Good" | "Warning" | "Critical";

export interface Finding {
  health: Health;
  problem: string;
  advice: string;
  subject: Subject | null;
}

export interface Sample {
  time: Time;
  messageRate: number;
  recordRate: number;
  commitRate: number;
  shedRate: number;
  restartRate: number;
  commitMilliseconds: number | null;
  memoryBytes: number;
  storeBytes: number;
  loadedActors: number;
  queuedMessages: number;
  unsettledDeliveries: number;
}

export interface StoreView {
  place: string;
  id: string;
  generation: number;
  bytes: number;
  limitBytes: number;
}

export interface PeerView {
  name: string;
  address: string;
  connected: boolean;
  storeChanged: boolean;
  reason: string;
}

export interface NodeView {
  name: string;
  address: string;
  self: boolean;
  problem: string;
  partitions: number[];
  started: Time;
  threads: number;
  metrics: { loadedActors: number; queuedMessages: number; memoryBytes: number };
  peers: PeerView[];
}

export interface ClusterView {
  nodes: NodeView[];
  partitionCount: number;
}

export interface Overview {
  time: Time;
  health: Health;
  findings: Finding[];
  stuck: StuckCount[];
  latest: Sample | null;
  memoryBytes: number;
  memoryLimitBytes: number;
  store: StoreView;
  cluster: ClusterView;
}
