import type { Clock } from './clock.js';

const MAX_SUBJECTS = 1_000;

/** Admits at most `most` events for each subject in each window of time. */
export class Throttle {
  private readonly counts = new Map<string, number>();
  private windowEnd = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly most: number,
    private readonly windowMs: number,
  ) {}

  admits(subject = ''): boolean {
    const now = this.clock.monotonic();
    if (now >= this.windowEnd) {
      this.counts.clear();
      this.windowEnd = now + this.windowMs;
    }
    const count = this.counts.get(subject) ?? 0;
    if (count >= this.most || this.counts.size >= MAX_SUBJECTS) return false;
    this.counts.set(subject, count + 1);
    return true;
  }
}
