// What the reasoner is told at each review, and what it answers.
import type { Variability } from '../model/queue.js';

/** An implementation that a task uses, or could change to. */
export interface Candidate {
  name: string;
  penaltyMs: number;
  irreversible: boolean;
  /** What the task's keyed state would take with it. */
  stateBytes: number;
}

/** Running totals of the logs that feed a task. */
export interface Feed {
  accepted: number;
  read: number;
}

/** A link's name in messages, such as `the link to cloud`. */
export type LinkName = `the ${string}`;

export interface LinkReading {
  name: LinkName;
  /** Infinite while no limit is known. */
  mbps: number;
  /** How many links of that bandwidth share the traffic. Default 1. */
  count?: number;
  /** What waits for it, while it is saturated. */
  backlogBytes?: number;
  /** A running total of the bytes sent. It is given only while it covers all that tasks have emitted. */
  sentBytes?: number;
}

/** Where a share of a task's output goes: to another task of the observation, or over links. */
export interface Output {
  share: number;
  to?: string;
  links: LinkName[];
}

export interface TaskReading extends Variability {
  id: string;
  step: string;
  implementation: string;
  /** The one in use is among them. */
  candidates: Candidate[];
  /** A running total of the tuples that have reached it, those in its queue included. */
  arrived: number;
  /** Absent if its input comes from another node. */
  feed?: Feed;
  queued: number;
  /** The limit on calls in flight of the implementation in use, if it has one. */
  concurrency?: number;
  /** The share of its input that does not come from another task of the observation. */
  outsideShare: number;
  /** A running total. */
  emittedBytes: number;
  outputs: Output[];
}

/** What tasks did with one implementation since the last review. Times are wall times, as meters keep them. */
export interface Work {
  step: string;
  implementation: string;
  finished: number;
  bytesIn: number;
  bytesOut: number;
  syncMs: number;
  asyncMs: number;
}

/** CPU figures are means since the previous sample. `limit - own - others` is what is free. */
export interface ResourceSample {
  /** In cores. */
  cpu: {
    /** By affinity and cgroup quota, so it may have a fraction. */
    limit: number;
    own: number;
    /** The part of `limit` that other programs take, on the same cores or from the same quota. */
    others: number;
    /** The share of time, 0 to 1, that the main thread was not waiting for work. At 1, more cores do not help. */
    mainThread: number;
    /** The part of `mainThread` in which it had a core, where the system tells that. */
    mainThreadRunning?: number;
  };
  /** In bytes. */
  memory: {
    /** The machine's, or the cgroup's if that is less. */
    limit: number;
    /** Resident. */
    own: number;
    /** The part of `limit` that is neither ours nor free. */
    others: number;
  };
}

export interface Observation {
  /** In ms, on a monotonic clock. */
  now: number;
  resources: ResourceSample;
  limits: Limits;
  /** Apart from the uplink in `limits`. */
  links: LinkReading[];
  tasks: TaskReading[];
  work: Work[];
}

export interface Limits {
  /** Percentages. */
  cpuThreshold: number;
  ramThreshold: number;
  /** The declared bandwidth for all that leaves the node. */
  uplinkMbps?: number;
  /** How many links of that rate share the traffic. Default 1. */
  uplinks?: number;
}

/** What an implementation is expected to cost for one tuple. */
export interface TupleCost {
  /** Response time, time on the narrowest link, queueing for both, and penalty. */
  latencyMs: number;
  /** Response time alone. */
  serviceMs: number;
  /** As the margin for a switch counts it. */
  cpuMs: number;
  emittedBytes: number;
}

export interface Switch {
  task: string;
  from: string;
  to: string;
  reason: string;
  /** Tuples a second, if the choice depends on that. */
  rate?: number;
  /** Absent if the implementation in use has no profile. */
  before?: TupleCost;
  after: TupleCost;
}
