/** A backlog may always be written this many times as fast as it arrived. */
const SPEED_UP = 4;
/** Writes may run this far ahead of their pace, so that jitter delays no live result. */
const SLACK_MS = 50;

/**
 * Rate-limits a sink that is working off a backlog. A batch never costs more than a fraction of the time over which its
 * input arrived, so live results never wait, at any rate.
 */
export class CatchUp {
  private paidUntil = -Infinity;
  private newestInput = -Infinity;

  /** `rate` is in results per second. */
  constructor(private readonly rate: number) {}

  /** How long the next batch must wait. Zero or less means no wait. */
  waitMs(now: number): number {
    return this.paidUntil - SLACK_MS - now;
  }

  /** Accounts for a batch. `first` and `last` are the arrival times of its first and last results' inputs. */
  charge(now: number, results: number, first: number, last: number): void {
    // Count only the input time that this batch adds: merged branches overlap, and a silence is not a backlog.
    const from = Math.max(this.newestInput, first);
    this.newestInput = Math.max(from, last);
    const costMs = Math.min((1_000 * results) / this.rate, (this.newestInput - from) / SPEED_UP);
    this.paidUntil = Math.max(this.paidUntil, now) + costMs;
  }
}
