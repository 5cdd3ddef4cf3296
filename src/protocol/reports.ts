// What a node tells the coordinator with its heartbeats.
import type { HistogramData } from '../platform/metrics/histogram.js';
import type { LinkEstimate } from '../transport/link-estimator.js';
import type { TaskCounters, EdgeStatus, LogStatus, NodeStatus, RegionStatus, TaskStatus } from './status.js';

export type NodeReport = Pick<NodeStatus, 'cpu' | 'ram' | 'rssBytes' | 'overloaded' | 'clock' | 'refused'> & {
  /** The node's monotonic time, and a running total of the time that its main thread has waited for work. */
  thread: { at: number; idleMs: number };
  /** What the node has sent, by destination. */
  traffic: [address: string, bytes: number, messages: number][];
  /** For each node that this node sends frames to, by that node's address. */
  links: [address: string, estimate: LinkEstimate][];
};

/** Counted since the run or the node's process began, for any task that has been on the node. */
export interface TaskTotals extends TaskCounters, Pick<TaskStatus, 'evicted' | 'expired'> {
  latency?: HistogramData;
}

/** A running task's activity since the last report. */
export type TaskActivity = Pick<
  TaskStatus,
  | 'implementation'
  | 'inputRate'
  | 'outputRate'
  | 'queued'
  | 'waitMs'
  | 'serviceMs'
  | 'busy'
  | 'keys'
  | 'alerts'
  | 'outOfTurn'
> & {
  /** Means over the latest tuples, which a span with no input does not reset. */
  recent: Pick<TaskStatus, 'waitMs' | 'serviceMs'>;
  /** The mean size of an output tuple. */
  outputBytes: number;
  /** The part of `serviceMs` that is spent on the main thread. */
  syncMs: number;
  /** The limit on calls in flight, if the task has one. */
  concurrency?: number;
  /** Squared coefficients of variation of the gaps between arrivals, and of service times: 0 if even, 1 if random. */
  arrivalVariability: number;
  serviceVariability: number;
  latest?: unknown[];
  /** For a sink with results waiting: since when it has delivered none, and why. */
  stalled?: { since: number; cause: string };
  /** Why the task's state cannot be written, while it cannot. */
  stateError?: string;
};

export interface WorkReport {
  totals: Map<string, TaskTotals>;
  activity: Map<string, TaskActivity>;
  /** The edges that end on this node. */
  edges: EdgeStatus[];
  logs: Omit<LogStatus, 'node'>[];
  /** The node's standalone regions. */
  regions: Omit<RegionStatus, 'host'>[];
}
