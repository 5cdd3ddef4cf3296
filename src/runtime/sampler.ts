import type { Meter } from '../platform/metrics/meter.js';
import type { Clock } from '../platform/clock.js';
import { Moments } from './moments.js';
import { sizeOf, type Tuple } from './tuple.js';

/** For tuples cheaper than this, reading the clock each time would be a noticeable cost. */
const CHEAP_MS = 0.05;
/** A stream with at least this long between tuples has every tuple timed. */
const RARE_MS = 2;
/** Every nth cheap tuple is timed. A prime cannot fall in step with a payload's fields or a window's size. */
const CHEAP_INTERVAL = 31;

const MAX_KEYS = 256;

/** Times some of a task's tuples, leaving out the downstream tasks that it calls. */
export class Sampler {
  /** The times between arrivals. They are known only while every tuple is timed. */
  readonly gaps = new Moments();
  readonly times = new Moments();
  private keys: string[] = [];
  private keyCount = 0;
  private interval = 1;
  private skipped = 0;
  private timing = false;
  private since = 0;
  private elapsed = 0;
  private lastSampleAt = -Infinity;
  private lastArrivalAt = Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly meter: Meter,
  ) {}

  /** Returns whether this tuple is timed, in which case `end` must follow. */
  begin(input: Tuple): boolean {
    if (++this.skipped < this.interval) return false;
    this.skipped = 0;
    this.meter.bytesIn += sizeOf(input.value) * this.interval;
    this.keys[this.keyCount++ % MAX_KEYS] = input.key;
    this.timing = true;
    this.elapsed = 0;
    this.since = this.clock.monotonic();
    // A step that computes blocks its thread, so its input would look paced. The time at the source does not.
    const arrivedAt = input.origin.at;
    if (this.interval === 1 && arrivedAt >= this.lastArrivalAt) this.gaps.add(arrivedAt - this.lastArrivalAt);
    this.lastArrivalAt = arrivedAt;
    return true;
  }

  /** The keys of the latest tuples that were timed since the last call. */
  takeKeys(): string[] {
    const { keys } = this;
    [this.keys, this.keyCount] = [[], 0];
    return keys;
  }

  pause(output: unknown): void {
    if (!this.timing) return;
    this.elapsed += this.clock.monotonic() - this.since;
    this.meter.bytesOut += sizeOf(output) * this.interval;
  }

  resume(): void {
    if (this.timing) this.since = this.clock.monotonic();
  }

  end(): void {
    this.timing = false;
    this.elapsed += this.clock.monotonic() - this.since;
    this.meter.syncMs += this.elapsed * this.interval;
    this.times.add(this.elapsed);
    const isRare = this.since - this.lastSampleAt > RARE_MS * this.interval;
    this.lastSampleAt = this.since;
    this.interval = this.elapsed < CHEAP_MS && !isRare ? CHEAP_INTERVAL : 1;
  }
}
