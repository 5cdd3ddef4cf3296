// What `GET /api/status` and `--report` give. Users' scripts read it: add fields, and change none.
// Times are in ms, counts are in tuples since this run began, and rates are per second.
import type { Decision } from './decision.js';

export interface LatencySummary {
  count: number;
  /** Null while `count` is 0. */
  p50: number | null;
  p99: number | null;
  max: number | null;
  mean: number | null;
}

export type NodeState = 'starting' | 'up' | 'suspect' | 'down';

/** Percentages of what the node's process may use. */
export interface ResourceUse {
  /** By this node. */
  own: number;
  /** By other programs. */
  others: number;
  threshold: number;
}

export interface NodeStatus {
  id: string;
  /** Null for a node that has not joined, and for a local node that no plan has needed yet. */
  pid: number | null;
  state: NodeState;
  tags: string[];
  remote: boolean;
  deviceType: string | null;
  cpu: ResourceUse | null;
  ram: ResourceUse | null;
  rssBytes: number | null;
  /** Health names an overload on the node, or no choice of implementations fits under its thresholds. */
  overloaded: boolean;
  /** What the node adds to its clock to get the coordinator's time, and the possible error. */
  clock: { offset: number; uncertainty: number } | null;
  /** Messages that failed authentication or were replays. */
  refused: number;
}

export interface TaskCounters {
  received: number;
  sent: number;
  /** Rejected as dead letters. */
  failed: number;
  /** Inputs that led to nothing: no result, rejection, drop or use of state. */
  filtered: number;
  dropped: number;
  /** Why tuples were dropped. */
  drops: Record<string, number>;
}

export interface TaskStatus extends TaskCounters {
  id: string;
  /** The name of the task's step. */
  operator: string;
  kind: 'source' | 'operator' | 'buffer' | 'sink';
  /** The name of the source, operator or sink that the step runs. */
  part: string;
  /** For a window: about how long it is. */
  windowMs?: number;
  /** Null while no node can run the task. */
  node: string | null;
  implementation: string;
  alternatives: string[];
  inputRate: number;
  outputRate: number;
  /** Input tuples waiting in memory. */
  queued: number;
  /** The recent mean time that a tuple waits (for a source, in the log), and then takes to process. */
  waitMs: number;
  serviceMs: number;
  /** The share of recent time that the task was working, from 0 to 1. */
  busy: number;
  /** Keys in the task's state, keys evicted at the cap, and keys expired by age. */
  keys: number;
  evicted: number;
  expired: number;
  /** For a step that gives alerts: how many are open. */
  alerts?: number;
  /** The task has emitted outside the call that gave it input, so tuples that it holds are not checkpointed. */
  outOfTurn: boolean;
}

export interface EdgeStatus {
  /** Task ids. */
  from: string;
  to: string;
  rate: number;
  /** The recent mean time from one task's output to the other's queue. 0 within a node. */
  transitMs: number;
}

export interface LinkStatus {
  /** Node ids, or `coordinator`. */
  from: string;
  to: string;
  bytes: number;
  messages: number;
}

export interface LogStatus {
  /** The source or buffer. */
  id: string;
  node: string;
  bytes: number;
  /** Processed input kept for `freshet replay`. It is not counted in `bytes`, and is deleted when they need room. */
  keptBytes: number;
  maxBytes: number;
  whenFull: 'wait' | 'dropOldest';
  full: boolean;
  /** Records that are logged and not yet read. */
  backlog: number;
  /** For a source, whether input can arrive. */
  connected: boolean;
  /** For a source that is not connected: why, if it has said. */
  cause?: string;
  /** For a source: the parts of its input that it cannot read at present, if there are any. */
  problems?: string[];
  /** For a source: ways in which input may have been lost before it arrived, each with a remedy. */
  lossWarnings: string[];
}

export interface RegionStatus {
  id: string;
  /** `coordinator`, or the node that runs the region by itself. */
  host: string;
  state: 'waiting' | 'deploying' | 'running' | 'stopped';
  epoch: number;
  /** The number of the latest complete checkpoint. */
  checkpoint: number;
  /** Why the next checkpoint cannot be stored, while it cannot. */
  storeError?: string;
}

export interface HealthProblem {
  kind:
    | 'broker-unreachable'
    | 'publishers-held'
    | 'source-disconnected'
    | 'input-unreadable'
    | 'log-full'
    | 'state-not-stored'
    | 'sink-stalled'
    | 'step-rejecting'
    | 'overloaded'
    | 'backlog-growing'
    | 'checkpoints-not-stored'
    | 'dead-letters-filling'
    | 'input-at-risk'
    | 'node-down'
    | 'node-overloaded'
    | 'region-down'
    | 'no-takeover'
    | 'disruptive'
    | 'topology-failed';
  severity: 'failing' | 'degraded';
  step?: string;
  node?: string;
  /** For `overloaded`: a limit on calls in flight, a full main thread, one key that is too much for a task, or a link. */
  cause?: 'calls' | 'main-thread' | 'hot-key' | 'link';
  since: number;
  message: string;
}

export interface Health {
  /** The severity of the worst problem. */
  state: 'ok' | HealthProblem['severity'];
  /** The worst first. */
  problems: HealthProblem[];
}

export interface SinkStatus {
  id: string;
  health: Health;
  predicted: number | null;
  latency: LatencySummary;
  /** The last few results as JSON values, shortened, oldest first. */
  latest: unknown[];
}

export interface TimelineEvent {
  time: number;
  kind: 'deploy' | 'move' | 'rescale' | 'switch' | 'node' | 'failure' | 'warning' | 'health';
  /** What happened and why. */
  message: string;
  node?: string;
  task?: string;
  /** For `health`: the step that has the problem. */
  step?: string;
  /** For a move, a switch or a rescaling. */
  decision?: Decision;
}

export interface RejectedSample {
  time: number;
  step: string;
  reason: string;
  topic: string;
  /** Base64, of at most 1,024 bytes. */
  payload: string;
  /** Present if `payload` was cut short. */
  truncated?: true;
}

export interface DeadLetterStatus {
  count: number;
  bytes: number;
  /** The topology's cap, or what the disk allows if that is less. */
  maxBytes: number;
  /** Deleted at the cap, by this run and those before it. */
  evicted: number;
}

export interface Status {
  ready: boolean;
  health: Health;
  topology: string;
  simulated: boolean;
  time: number;
  startedAt: number;
  /** Without credentials. */
  broker: string;
  /** The MQTT filters that the topology reads. */
  inputs: string[];
  nodes: NodeStatus[];
  tasks: TaskStatus[];
  edges: EdgeStatus[];
  links: LinkStatus[];
  logs: LogStatus[];
  regions: RegionStatus[];
  plan: { algorithm: string; cost: number; iterations: number };
  latency: LatencySummary;
  /** Over the last few seconds. */
  recentLatency: LatencySummary;
  /** Over the last few seconds that had results, however long ago. */
  lastLatency: LatencySummary;
  sinks: SinkStatus[];
  /** The latest 200 events, oldest first. */
  events: TimelineEvent[];
  /** The latest 20 rejections, oldest first. */
  rejected: RejectedSample[];
  deadLetters: DeadLetterStatus;
}
