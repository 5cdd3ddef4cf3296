// What the reasoner is told at each review, and what it answers.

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

export interface TaskReading {
  id: string;
  step: string;
  implementation: string;
  /** The one in use is among them. */
  candidates: Candidate[];
  /** A running total of the tuples that have reached it, those in its queue included. */
  arrived: number;
  /** Absent if its input comes from another node. */
  feed?: Feed;
  /** Bytes that cross the uplink for each byte that it emits: straight from it, and after later steps too. */
  uplink: { direct: number; eventual: number };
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
  tasks: TaskReading[];
  work: Work[];
}

export interface Limits {
  /** Percentages. */
  cpuThreshold: number;
  ramThreshold: number;
  /** Without it, the size of an output does not count. */
  uplinkMbps?: number;
  /** How many links of that rate share the traffic. Default 1. */
  uplinks?: number;
}

export interface Switch {
  task: string;
  from: string;
  to: string;
  reason: string;
}
