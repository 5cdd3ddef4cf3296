import type { Meter } from '../platform/metrics/meter.js';
import type { Clock } from '../platform/clock.js';
import { sizeOf } from './tuple.js';

/** Below this cost a tuple, reading the clock would show. */
const CHEAP_MS = 0.05;
const RARE_MS = 2;
/** A prime, so that it does not fall in step with a payload's fields or a window's size. */
const CHEAP_STRIDE = 31;

/** Times some of a task's tuples, leaving out the downstream tasks that it calls. */
export class Sampler {
  private stride = 1;
  private skipped = 0;
  private timing = false;
  private since = 0;
  private elapsed = 0;
  private lastSampleAt = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly meter: Meter,
  ) {}

  /** Says whether this tuple is timed, in which case `end` must follow. */
  begin(input: unknown): boolean {
    if (++this.skipped < this.stride) return false;
    this.skipped = 0;
    this.meter.bytesIn += sizeOf(input) * this.stride;
    this.timing = true;
    this.elapsed = 0;
    this.since = this.clock.monotonic();
    return true;
  }

  pause(output: unknown): void {
    if (!this.timing) return;
    this.elapsed += this.clock.monotonic() - this.since;
    this.meter.bytesOut += sizeOf(output) * this.stride;
  }

  resume(): void {
    if (this.timing) this.since = this.clock.monotonic();
  }

  end(): void {
    this.timing = false;
    this.elapsed += this.clock.monotonic() - this.since;
    this.meter.syncMs += this.elapsed * this.stride;
    // A slow stream is timed in full, so that its figures are fresh.
    const isRare = this.since - this.lastSampleAt > RARE_MS * this.stride;
    this.lastSampleAt = this.since;
    this.stride = this.elapsed < CHEAP_MS && !isRare ? CHEAP_STRIDE : 1;
  }
}
