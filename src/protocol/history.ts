// What `GET /api/history` gives. Users' scripts read it: add fields, and change none.
import type { TimelineEvent } from './status.js';

/** A span of time in which the topology ran. Rates are means over the part that ran, and gauges are the highest seen. */
export interface HistoryPoint {
  /** When the span begins. */
  time: number;
  spanMs: number;
  /** Tuples a second: into all sources, delivered by all sinks, and rejected by any step. */
  inputRate: number;
  outputRate: number;
  rejectedRate: number;
  /** The rates of the span's busiest second. */
  peakInputRate: number;
  peakOutputRate: number;
  /** Records that are logged and not yet read. */
  backlog: number;
  /** Over all the span's results. Null if it has none. */
  latency: Record<'p50' | 'p99' | 'max', number | null>;
  /** Percentages on the busiest node: the CPU that it uses, and the CPU and RAM in use with other programs'. */
  cpu: number;
  hostCpu: number;
  hostRam: number;
  /** The resident memory of all nodes. */
  rssBytes: number;
}

export interface HistoryReply {
  /** Both oldest first. */
  points: HistoryPoint[];
  events: TimelineEvent[];
  /** How many older events of the range were left out. */
  omittedEvents: number;
}
