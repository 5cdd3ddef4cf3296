// The delay of a path without queueing: the least among recent small messages.

/** One message's times. `oneWayMs` includes the difference between the two clocks, which cancels out in comparisons. */
export interface Trip {
  sentAt: number;
  oneWayMs: number;
  roundTripMs: number;
}

const KEPT = { trips: 64, ms: 30_000 };
/** A queue's delay varies, and distance does not. So this many trips that agree over this time replace all earlier ones. */
const AGREEMENT = { trips: 3, overMs: 300, withinMs: 1, shareOfRise: 0.15 };

export class BaseDelay {
  roundTripMs = Infinity;
  private oneWayMs = Infinity;
  private trips: Trip[] = [];

  get isKnown(): boolean {
    return this.trips.length > 0;
  }

  /**
   * How much longer than the base a message took to arrive. The one-way time is wrong if the clocks drift, and the
   * round trip is wrong if the way back is congested, so the lesser counts.
   */
  excessMs({ oneWayMs, roundTripMs }: Trip): number {
    return Math.min(oneWayMs - this.oneWayMs, roundTripMs - this.roundTripMs);
  }

  add(trip: Trip): void {
    this.trips = [
      ...this.trips.slice(1 - KEPT.trips).filter(({ sentAt }) => trip.sentAt - sentAt < KEPT.ms),
      trip,
    ];
    const earlier = this.trips.findLastIndex(({ sentAt }) => trip.sentAt - sentAt >= AGREEMENT.overMs);
    const latest = this.trips.slice(Math.max(0, Math.min(earlier, this.trips.length - AGREEMENT.trips)));
    const times = latest.map(({ roundTripMs }) => roundTripMs);
    const [least, most] = [Math.min(...times), Math.max(...times)];
    const toleranceMs = AGREEMENT.withinMs + AGREEMENT.shareOfRise * (least - this.roundTripMs);
    if (most - least <= toleranceMs) this.trips = latest;
    this.roundTripMs = Math.min(...this.trips.map(({ roundTripMs }) => roundTripMs));
    this.oneWayMs = Math.min(...this.trips.map(({ oneWayMs }) => oneWayMs));
  }
}
