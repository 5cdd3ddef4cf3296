import type { Clock } from '../platform/clock.js';

/** Input counts as fast above this many records a second, averaged over about this long. */
const FAST = { perSecond: 6_000, overMs: 20 };
const SPACING_MS = 2;

/**
 * Decides when a log writes its next batch. Slow input is written at the end of its turn of the event loop. Fast input
 * is written about every 2 ms, because each batch costs system calls in every process that it passes.
 */
export class WritePacer {
  private isScheduled = false;
  private lastWriteAt = -Infinity;
  private records = 0;
  /** The records of recent batches, each weighted by how recent it is. */
  private recentRecords = 0;

  constructor(
    private readonly clock: Clock,
    private readonly write: () => void,
  ) {}

  onRecord(): void {
    this.records++;
    if (this.isScheduled) return;
    this.isScheduled = true;
    const isFast = this.recentRecords > (FAST.perSecond * FAST.overMs) / 1_000;
    if (isFast && this.clock.monotonic() - this.lastWriteAt < SPACING_MS)
      this.clock.after(SPACING_MS, this.run);
    else this.clock.defer(this.run);
  }

  private readonly run = (): void => {
    const now = this.clock.monotonic();
    this.recentRecords = this.records + this.recentRecords * Math.exp((this.lastWriteAt - now) / FAST.overMs);
    this.lastWriteAt = now;
    this.records = 0;
    this.isScheduled = false;
    this.write();
  };
}
