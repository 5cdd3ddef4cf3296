// Arrival times. A source gives each record a microsecond of its own, so that readings timed by them never collide.
import type { Origin } from './tuple.js';

/** If the last arrival time is this far ahead of the clock, the clock was set back. */
const MAX_LEAD_MS = 50;

const microsOf = (ms: number): number => Math.floor(ms * 1_000 + 0.25);

/** The time at which to log a record, if the one before it was logged at `last`. */
export function nextArrival(now: number, last: number): number {
  const free = microsOf(last) + 1;
  return microsOf(now) >= free || last - now > MAX_LEAD_MS ? now : free / 1_000;
}

/** A record's arrival time in ms, to the microsecond. */
export function arrivalOf({ at, arrival = at }: Origin): number {
  return microsOf(arrival) / 1_000;
}
