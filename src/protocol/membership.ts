// How a node and a coordinator meet, and what they then say. Each of these steps is repeated until it works:
//   node: announce → coordinator: call → node: hello → coordinator: invite → node: beat → coordinator: echo
// An invitation opens a session. A node that is given up for dead needs a new one, and drops the old one's tasks.
import type { Parcel } from '../stores/checkpoints/letters.js';
import type { Checkpoint, StateChange, StateId } from '../stores/checkpoints/store.js';
import type { Bundle } from '../api/bundle.js';
import type { Region, Unit } from '../api/execution-graph.js';
import type { StoredLetter } from '../api/letter.js';
import type { Offset } from '../api/snapshot.js';
import type { Peer } from '../transport/endpoint.js';
import type { Costs } from './costs.js';
import type { RegionOrders, RegionReports } from './regions.js';
import type { NodeReport, WorkReport } from './reports.js';
import type { RejectedSample, TimelineEvent } from './status.js';

/** Where nodes that belong to no single run announce themselves. */
export const LOBBY = 'lobby';

export const remoteNodeAddress = (id: string): string => `node/${id}`;

export const PORTS = {
  announce: 'announce',
  call: 'call',
  hello: 'hello',
  invite: 'invite',
  decline: 'decline',
  beat: 'beat',
  echo: 'echo',
  bye: 'bye',
} as const;

/** A node is idle while it has nothing new to report. */
export const BEATS_PER_TIMEOUT = { busy: 5, idle: 3 };

/** What the cluster file, or the node's own flags, can set. */
export interface NodeSettings {
  /** Silence for this long means that the node is down. */
  timeoutMs: number;
  compress: boolean;
  /** Percentages. */
  cpuThreshold: number;
  ramThreshold: number;
  /** What the node's outgoing link carries, where it is known to be a limit. */
  uplinkMbps?: number;
  /** How many links of that rate share its traffic. */
  uplinks?: number;
}

export const DEFAULT_SETTINGS: NodeSettings = {
  timeoutMs: 5_000,
  compress: false,
  cpuThreshold: 85,
  ramThreshold: 85,
};

export interface Hello {
  id: string;
  tags: string[];
  pid: number;
  version: string;
  deviceType: string;
  /** What its process may use. */
  machine: { cores: number; memoryBytes: number };
  settings: Partial<NodeSettings>;
}

export interface Invitation {
  /** The topology's folder in a data directory: its name, or `simulated/` and its name. */
  job: string;
  session: number;
  /** The coordinator's first epoch. A higher one has fenced a lower one. */
  term: number;
  settings: NodeSettings;
}

export interface Beat {
  session: number;
  /** On the node's monotonic clock. */
  sentAt: number;
  node: NodeReport;
  /** Left out while it equals the last one that was echoed. */
  work?: WorkReport;
}

export interface Echo {
  job: string;
  session: number;
  sentAt: number;
  /** The cluster's time. */
  now: number;
}

/** A topology, and how this run wants it run. */
export interface Job {
  bundle: Bundle;
  simulated: boolean;
  topicOverride?: string;
  selection: 'mmkp' | 'fastest';
  /** Encrypted with the cluster key. */
  wrappedSealKey: Uint8Array;
  /** Changes with each `--fresh`, which tells a node to discard what it holds. */
  freshId?: string;
}

/** State or unread records that a changed topology has no use for. */
export interface Leftover {
  unit: string;
  /** Both are phrases for the user. */
  what: string;
  cause: string;
}

/** A log on a machine's disk. */
export interface LogName {
  kind: 'source' | 'buffer';
  /** That of its unit. */
  id: string;
}

export interface Installed {
  /** The parts of standalone regions whose checkpoints this node has. */
  held: string[];
  /** The state of those parts that renamed steps will take over, and that which does not fit the job. */
  renames: Required<StateChange>[];
  leftovers: (Leftover & { state: StateId })[];
  /** All that its machine has of this topology. */
  logs: LogName[];
}

/** What the user has said to delete. */
export interface Discard {
  /** Only the state of theirs that does not fit the job. */
  steps: string[];
  logs: LogName[];
}

/** What a node does whether or not a coordinator is there. */
export interface Assignment {
  logs: Omit<Unit, 'inputs'>[];
  standalone: Region[];
}

/** By source or buffer: the ids of the logs that it has had, on any node. */
export type FormerLogs = Map<string, string[]>;

export interface AssignOrder {
  duties: Assignment;
  /** The state of the standalone parts that the node does not hold yet. */
  inheritance?: Checkpoint;
  formerLogs?: FormerLogs;
  /** Parts that it holds, but that have gone on without it. */
  stale?: string[];
  discard?: Discard;
}

/** A log, with the coordinator's marks of how far it was read and written. */
export interface LogWithOffset {
  log: LogName;
  read: Offset[];
  written: Offset[];
}

export interface NodeApi extends RegionOrders {
  /** Loads the topology, and changes nothing that runs. */
  install(job: Job): Promise<Installed>;
  costs(nothing: null): Promise<Costs>;
  /** In ms one way, and in Mbit/s, to another node or by way of the broker to itself. Null if nothing came back. */
  measureDelay(order: { peer: Peer; pings: number }): Promise<number | null>;
  measureBandwidth(peer: Peer): Promise<number | null>;
  countUnread(log: LogWithOffset): Promise<number>;
  /** Takes up the installed job. */
  assign(order: AssignOrder): Promise<void>;
  /** The state of parts that are no longer standalone, which it keeps until told to `disown` them. */
  handOver(scope: string[]): Promise<Checkpoint>;
  disown(scope: string[]): Promise<void>;
  /** For a standalone region. Gives how many of them have left the list. */
  replayLetters(order: { region: string; letters: StoredLetter[] }): Promise<number>;
  closeSources(nothing: null): Promise<void>;
  report(nothing: null): Promise<WorkReport | undefined>;
  /** The run is over. */
  dismiss(nothing: null): void;
}

export type Notice = Omit<TimelineEvent, 'time' | 'node'>;

export interface CoordinatorApi extends RegionReports {
  notice(notice: Notice): void;
  rejected(sample: RejectedSample): void;
  /** Answers when they are stored. */
  collectLetters(parcel: Parcel): Promise<void>;
  listedLetters(ids: number[]): Promise<number[]>;
  /** A fault that waiting cannot cure. */
  fault(message: string): void;
}
