import type { Clock } from '../platform/clock.js';
import type { NodeStatus } from '../protocol/status.js';

/** How fast two ordinary clocks may run apart, which is how fast a measurement ages. */
const DRIFT = 50e-6;

interface Measurement {
  /** The coordinator's time minus our monotonic time. */
  offset: number;
  uncertainty: number;
  at: number;
}

/** The coordinator's time, from the quickest recent round trip. Until there is one, this machine's own. */
export class ClusterClock implements Clock {
  readonly monotonic: Clock['monotonic'];
  readonly after: Clock['after'];
  readonly defer: Clock['defer'];
  private best: Measurement | undefined;

  constructor(private readonly own: Clock) {
    this.monotonic = own.monotonic.bind(own);
    this.after = own.after.bind(own);
    this.defer = own.defer.bind(own);
  }

  now(): number {
    return this.best ? this.own.monotonic() + this.best.offset : this.own.now();
  }

  /** `theirNow` was read at some moment between `sentAt` and now. */
  measure(sentAt: number, theirNow: number): void {
    const at = this.own.monotonic();
    const latest = { offset: theirNow - (sentAt + at) / 2, uncertainty: (at - sentAt) / 2, at };
    const known = this.uncertainty;
    // Two measurements that cannot both be right mean that the coordinator's clock has stepped.
    const contradicts = this.best && Math.abs(latest.offset - this.best.offset) > latest.uncertainty + known;
    if (latest.uncertainty <= known || contradicts) this.best = latest;
  }

  status(): NodeStatus['clock'] {
    return this.best ? { offset: this.now() - this.own.now(), uncertainty: this.uncertainty } : null;
  }

  private get uncertainty(): number {
    const { best } = this;
    return best ? best.uncertainty + DRIFT * (this.own.monotonic() - best.at) : Infinity;
  }
}
