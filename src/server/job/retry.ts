// How long a server waits before it starts a failed job again.
import { backoffMs, type Clock } from '../../platform/clock.js';

const RETRY_MS = { first: 1_000, max: 60_000 };
/** Once a job has run this long, its earlier failures no longer count. */
const STEADY_MS = 60_000;

export const retryDelayMs = (failures: number): number => backoffMs(failures, RETRY_MS.first, RETRY_MS.max);

export class RetryBackoff {
  private failures = 0;
  private readyAt = Infinity;

  constructor(private readonly clock: Clock) {}

  onReady(): void {
    this.readyAt = this.clock.monotonic();
  }

  /** Counts a failure, and returns the time to wait. */
  nextDelayMs(): number {
    this.failures = this.clock.monotonic() - this.readyAt > STEADY_MS ? 1 : this.failures + 1;
    this.readyAt = Infinity;
    return retryDelayMs(this.failures);
  }
}
