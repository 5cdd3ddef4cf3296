/** However busy the input was, a backlog may leave this many times as fast as it came. */
const SPEED_UP = 4;
/** Writes may run this far ahead of their pace, so that jitter delays no live result. */
const SLACK_MS = 50;

/**
 * Paces a sink that is working off a backlog. A batch is charged at most a share of the time that its input took
 * to arrive, so results that are on time never wait, at any rate.
 */
export class CatchUp {
  private paidUntil = -Infinity;
  private newestInput = -Infinity;

  /** `rate` is results a second. */
  constructor(private readonly rate: number) {}

  /** How long the next batch must wait. It need not, at 0 or less. */
  waitMs(now: number): number {
    return this.paidUntil - SLACK_MS - now;
  }

  /** `first` and `last` are when the inputs of the batch's first and last results were logged. */
  charge(now: number, results: number, first: number, last: number): void {
    // Only input time that this batch adds counts: merged branches overlap, and a silence is no backlog.
    const from = Math.max(this.newestInput, first);
    this.newestInput = Math.max(from, last);
    const costMs = Math.min((1_000 * results) / this.rate, (this.newestInput - from) / SPEED_UP);
    this.paidUntil = Math.max(this.paidUntil, now) + costMs;
  }
}
