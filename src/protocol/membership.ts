// How a node joins a coordinator, and the calls between them. Each message here is repeated until it is answered:
//
//   node: announce → coordinator: call → node: hello → coordinator: invite → node: heartbeat → coordinator: ack
//
// An invitation opens a session, and each ack renews the node's lease. A node that has been declared lost needs a
// new session, and drops the tasks of the old one. The coordinator's membership.ts states the lease's invariants.
//
// A remote node stores `JobSpec`, `Assignment` and `LogName` on disk, so their field names must not change.
import type { LetterTransfer } from '../stores/checkpoints/letters.js';
import type { Checkpoint, StateChange, StateId } from '../stores/checkpoints/store.js';
import type { Bundle } from '../api/bundle.js';
import type { Parallelism, Region, Unit } from '../api/execution-graph.js';
import type { StoredLetter } from '../api/letter.js';
import type { Offset } from '../api/snapshot.js';
import type { StateRead, StateReply } from '../state/query/read.js';
import type { Peer } from '../transport/endpoint.js';
import type { Costs } from './costs.js';
import type { RegionOrders, RegionReports } from './regions.js';
import type { KeyReport } from './keys.js';
import type { NodeMeters } from './meters.js';
import type { NodeUse } from './node-use.js';
import type { NodeReport, WorkReport } from './reports.js';
import type { RejectedSample, TimelineEvent } from './status.js';
import type { TapApi } from './taps.js';

/** Where nodes that belong to no single run announce themselves. */
export const DISCOVERY_ADDRESS = 'lobby';

export const remoteNodeAddress = (id: string): string => `node/${id}`;

export const PORTS = {
  announce: 'announce',
  call: 'call',
  hello: 'hello',
  invite: 'invite',
  decline: 'decline',
  heartbeat: 'beat',
  heartbeatAck: 'echo',
  bye: 'bye',
} as const;

/** Heartbeats in each `timeoutMs`. A node is idle while it has nothing new to report. */
export const HEARTBEATS_PER_TIMEOUT = { busy: 5, idle: 3 };

/** What the cluster file, or the node's own flags, can set. */
export interface NodeSettings {
  /** Silence for this long means that the node is down. */
  timeoutMs: number;
  compress: boolean;
  /** Percentages. */
  cpuThreshold: number;
  ramThreshold: number;
  /** The bandwidth of the node's outgoing link, if that is known to be a limit. */
  uplinkMbps?: number;
  /** How many links of that bandwidth share the node's traffic. */
  uplinks?: number;
}

export const DEFAULT_SETTINGS: NodeSettings = {
  timeoutMs: 5_000,
  compress: false,
  cpuThreshold: 85,
  ramThreshold: 85,
};

/** The end of a remote node's process while several jobs shared it. */
export interface SharedCrash {
  /** The job whose code was running, if one's was. No other job's records are suspected. */
  job: string | undefined;
  error: string | undefined;
}

export const describeCrash = ({ job, error }: SharedCrash): string =>
  `while it ran the code of "${job}"${error ? `, which threw: ${error}` : ''}`;

export interface Hello {
  id: string;
  tags: string[];
  pid: number;
  version: string;
  deviceType: string;
  /** What the node's process may use. */
  machine: { cores: number; memoryBytes: number };
  settings: Partial<NodeSettings>;
  lastCrash?: SharedCrash;
}

export interface Invitation {
  /** The topology's folder in a data directory: its name, or `simulated/` and its name. */
  job: string;
  session: number;
  /** The coordinator's fencing token. A coordinator with a higher token has deposed one with a lower. */
  fencingToken: number;
  settings: NodeSettings;
}

export interface Heartbeat {
  session: number;
  /** On the node's monotonic clock. */
  sentAt: number;
  node: NodeReport;
  /** Omitted unless other jobs have tasks on the node. */
  otherJobs?: NodeUse;
  /** Omitted while it equals the last report that was acknowledged. */
  work?: JobReport;
}

export interface HeartbeatAck {
  job: string;
  session: number;
  sentAt: number;
  /** The cluster's time. */
  now: number;
}

/** A topology, with the options of this run. */
export interface JobSpec {
  bundle: Bundle;
  simulated: boolean;
  topicOverride?: string;
  selection: 'mmkp' | 'fastest';
  /** Whether the cluster's broker is the embedded one, which a remote node cannot tell from its URL. */
  hasEmbeddedBroker?: boolean;
  /** Encrypted with the cluster key. */
  wrappedSealKey: Uint8Array;
  /** Changes with each `--fresh`, which tells a node to discard its state and logs. */
  freshId?: string;
}

/** State or unread records that a changed topology has no use for. */
export interface Leftover {
  unit: string;
  /** `what` and `cause` are phrases for the user. */
  what: string;
  cause: string;
}

/** A log on a machine's disk. */
export interface LogName {
  kind: 'source' | 'buffer';
  /** The id of the log's unit. */
  id: string;
}

export interface StoredLog extends LogName {
  /** The id by which checkpoints know the log. */
  logId: string | undefined;
  /** The position of its oldest record, counting those that it keeps after processing. */
  firstKept: number;
}

export interface Installed {
  /** The parts (see `scopeOf`) of standalone regions whose checkpoints this node holds. */
  held: string[];
  /** State of those parts that renamed steps will take over. */
  renames: Required<StateChange>[];
  /** State of those parts that does not fit the job. */
  leftovers: (Leftover & { state: StateId })[];
  /** All the logs of this topology on the node's machine. */
  logs: StoredLog[];
}

/** What the user has said to delete. */
export interface Discard {
  /** Of these steps' state, only what does not fit the job is deleted. */
  steps: string[];
  logs: LogName[];
}

/** The logs and regions that a node runs whether or not a coordinator is connected. */
export interface Assignment {
  logs: Omit<Unit, 'inputs'>[];
  standalone: Region[];
}

/** By source or buffer: the ids of the logs that it has had, on any node. */
export type FormerLogs = Map<string, string[]>;

export interface AssignOrder {
  assignment: Assignment;
  /** The state of the standalone parts that the node does not hold yet. */
  restore?: Checkpoint;
  formerLogs?: FormerLogs;
  /** Parts whose copies on the node are out of date, because they have run elsewhere since. */
  stale?: string[];
  discard?: Discard;
}

/** A log, with the offsets up to which the coordinator's checkpoints have read and written it. */
export interface LogWithOffsets {
  log: LogName;
  read: Offset[];
  written: Offset[];
}

export interface NodeApi extends RegionOrders, TapApi {
  /** Loads the topology, and changes nothing that runs. */
  install(job: JobSpec): Promise<Installed>;
  costs(nothing: null): Promise<Costs>;
  /** One way, in ms, to another node or through the broker to this node. Null if the probe is not answered. */
  measureDelay(order: { peer: Peer; pings: number }): Promise<number | null>;
  /** In Mbit/s, or null if the probe is not answered. */
  measureBandwidth(peer: Peer): Promise<number | null>;
  countUnread(log: LogWithOffsets): Promise<number>;
  /** Switches to the installed job, and runs the assignment. */
  assign(order: AssignOrder): Promise<void>;
  /** Sets the number of instances in the node's standalone regions. The node does not store it. */
  rescale(parallelism: Parallelism): void;
  /** Returns the state of parts that are no longer standalone. The node keeps its copy until `disown`. */
  handOver(scope: string[]): Promise<Checkpoint>;
  disown(scope: string[]): Promise<void>;
  /** Answers a state query, unless no running task of the unit here owns the read's key group. */
  readState(order: { unit: string; read: StateRead }): Promise<StateReply | undefined>;
  /** Replays dead letters in a standalone region. Returns how many have left the list. */
  replayLetters(order: { region: string; letters: StoredLetter[] }): Promise<number>;
  /** `except` names steps. */
  closeSources(order: { except: string[] }): Promise<void>;
  report(nothing: null): Promise<JobReport | undefined>;
  /** Deletes all that a remote node has of the job, after an empty assignment. Returns warnings of what stays. */
  deleteData(nothing: null): Promise<string[]>;
  readMeters(nothing: null): Promise<NodeMeters>;
  /** The run is over. */
  dismiss(nothing: null): void;
}

export interface JobReport extends WorkReport {
  /** By task. */
  keys: Map<string, KeyReport>;
}

export type Notice = Omit<TimelineEvent, 'time' | 'node'>;

export interface CoordinatorApi extends RegionReports {
  notice(notice: Notice): void;
  rejected(sample: RejectedSample): void;
  /** Resolves once the letters are stored. */
  collectLetters(transfer: LetterTransfer): Promise<void>;
  /** Returns those of `ids` that are still in the coordinator's list. */
  listedLetters(ids: number[]): Promise<number[]>;
  /** A fault that waiting cannot cure. */
  fault(message: string): void;
}
