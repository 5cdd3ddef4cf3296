// Which readings are older than one that their device has already sent. A backlog and a clock that was set back
// look alike, so arrival time decides: a device that goes on sending only older readings is believed in the end.
import { rememberDevice } from '../devices.js';

interface Clock {
  newest: number;
  /** When `newest` arrived. */
  heardAt: number;
  /** Where it was before a leap. Until the next reading confirms the leap, only what is older than this is late. */
  leaptFrom?: number;
  /** When the first of an unbroken run of late readings arrived. */
  lateSince?: number;
}

/** By device, the longest unheard first. Devices that share a key need not agree on the time. */
export type Clocks = Map<string, Clock>;

/** A clock that gains this much on arrival time in one step may have given one wild timestamp. */
const LEAP_MS = 1_800_000;

/** Moves the device's clock on, unless the reading is late. Says whether it did. */
export function admit(
  clocks: Clocks,
  { sensor = '', time }: { sensor?: string; time: number },
  now: number,
  resetMs: number,
): boolean {
  // It was dated by its arrival, which says nothing of its device's clock.
  if (time === now) return true;
  const clock = clocks.get(sensor);
  if (clock && time < (clock.leaptFrom ?? clock.newest)) {
    clock.lateSince ??= now;
    if (now - clock.lateSince < resetMs) return false;
  }
  const next: Clock = { newest: time, heardAt: now };
  const expected = clock ? clock.newest + (now - clock.heardAt) : now;
  if (time > expected + LEAP_MS) next.leaptFrom = clock?.newest ?? -Infinity;
  rememberDevice(clocks, sensor, next);
  return true;
}
