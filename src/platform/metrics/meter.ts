import { Histogram } from './histogram.js';

/** Reasons label metrics, so their number is bounded. */
const MAX_DROP_REASONS = 16;
const LATEST_RESULTS = 5;

/** A task's counters and timings. They only grow during a run, across its epochs. */
export class Meter {
  received = 0;
  sent = 0;
  failed = 0;
  filtered = 0;
  dropped = 0;
  readonly drops = new Map<string, number>();
  /** Keys forgotten because of `maxKeys`, and because of `ttlMs`. */
  evicted = 0;
  expired = 0;
  /** Time that tuples waited in the task's input channels or log. */
  waitMs = 0;
  /** Time on the main thread in this task alone, estimated from samples. */
  syncMs = 0;
  /** Time from the start to the end of each asynchronous call or write, summed over tuples. */
  asyncMs = 0;
  /** Time in which any such call was in flight. */
  asyncBusyMs = 0;
  /** Estimated from the same samples as `syncMs`. */
  bytesIn = 0;
  bytesOut = 0;
  /** The operator has emitted a result while no tuple or timer was being handled. */
  outOfTurn = false;
  /** For sinks. */
  latency: Histogram | undefined;
  latest: unknown[] = [];

  /** Counts start from zero in each run, and a node can outlive a run. */
  reset(): void {
    Object.assign(this, new Meter(), { outOfTurn: this.outOfTurn });
  }

  drop(reason: string, count = 1): void {
    const label = this.drops.has(reason) || this.drops.size < MAX_DROP_REASONS ? reason : 'other';
    this.drops.set(label, (this.drops.get(label) ?? 0) + count);
    this.dropped += count;
  }

  delivered(results: readonly { value: unknown; origin: { at: number } }[], now: number): void {
    const latency = (this.latency ??= new Histogram());
    for (const { origin } of results) latency.record(now - origin.at);
    this.sent += results.length;
    for (const { value } of results.slice(-LATEST_RESULTS)) this.latest.push(value);
    this.latest = this.latest.slice(-LATEST_RESULTS);
  }
}
