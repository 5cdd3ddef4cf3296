/** After this long, a measurement has lost about two thirds of its weight. */
const DECAY_MS = 10_000;

/** A mean for each item, in which newer items weigh more. While there are no items, it keeps its value. */
export class RecentMean {
  private sum = 0;
  private count = 0;
  private countedAt = -Infinity;

  get value(): number {
    return this.count > 0 ? this.sum / this.count : 0;
  }

  /** `sum` may also belong to items that an earlier call counted, as when a write ends later than it began. */
  add(sum: number, count: number, now: number): void {
    const kept = count > 0 ? Math.exp((this.countedAt - now) / DECAY_MS) : 1;
    if (count > 0) this.countedAt = now;
    this.sum = this.sum * kept + sum;
    this.count = this.count * kept + count;
  }
}
