import type { Clock } from '../platform/clock.js';
import type { NodeStatus } from '../protocol/status.js';

/** How fast two ordinary clocks may run apart, which is how fast a measurement ages. */
const DRIFT = 50e-6;

interface Measurement {
  /** The coordinator's time minus this machine's monotonic time. */
  offset: number;
  uncertainty: number;
  at: number;
}

/** The coordinator's time, estimated from the quickest recent round trip. Before the first, this machine's time. */
export class ClusterClock implements Clock {
  readonly monotonic: Clock['monotonic'];
  readonly after: Clock['after'];
  readonly defer: Clock['defer'];
  private best: Measurement | undefined;

  constructor(private readonly local: Clock) {
    this.monotonic = local.monotonic.bind(local);
    this.after = local.after.bind(local);
    this.defer = local.defer.bind(local);
  }

  now(): number {
    return this.best ? this.local.monotonic() + this.best.offset : this.local.now();
  }

  /** Takes one round trip: the coordinator read `coordinatorNow` at some moment between `sentAt` and now. */
  measure(sentAt: number, coordinatorNow: number): void {
    const at = this.local.monotonic();
    const latest = { offset: coordinatorNow - (sentAt + at) / 2, uncertainty: (at - sentAt) / 2, at };
    const known = this.uncertainty;
    // Two measurements that cannot both be right mean that the coordinator's clock has stepped.
    const contradicts = this.best && Math.abs(latest.offset - this.best.offset) > latest.uncertainty + known;
    if (latest.uncertainty <= known || contradicts) this.best = latest;
  }

  status(): NodeStatus['clock'] {
    return this.best ? { offset: this.now() - this.local.now(), uncertainty: this.uncertainty } : null;
  }

  private get uncertainty(): number {
    const { best } = this;
    return best ? best.uncertainty + DRIFT * (this.local.monotonic() - best.at) : Infinity;
  }
}
