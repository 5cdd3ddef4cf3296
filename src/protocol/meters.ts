// A node's meters as they are at one moment. Heartbeats are too far apart for `freshet bench`, which asks for these.
import type { NodeReport } from './reports.js';

/** Running totals, apart from the last two. */
export interface TaskMeter {
  received: number;
  sent: number;
  failed: number;
  /** Time on the main thread. */
  syncMs: number;
  /** Tuples in the task's queues, and unread records in its log. */
  queued: number;
  inFlight: number;
}

export interface NodeMeters {
  thread: NodeReport['thread'];
  /** By task id, for any task that has been on the node. */
  tasks: Map<string, TaskMeter>;
}
