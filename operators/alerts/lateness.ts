// Which readings are older than one that their device has already sent. A backlog and a clock that was set back
// look alike, so arrival time decides: a device that goes on sending only older readings is believed in the end,
// unless they are all the same one.

export interface Clock {
  newest: number;
  /** That of the latest reading to count. */
  value?: number;
  /** When `newest` arrived. */
  heardAt: number;
  /** Where it was before a leap. Until the next reading confirms the leap, only what is older than this is late. */
  leaptFrom?: number;
  /** When the first of an unbroken run of late readings arrived. */
  lateSince?: number;
  /** The latest of that run. */
  lastLate?: { time: number; value: number };
}

/** A clock that gains this much on arrival time in one step may have given one wild timestamp. */
const LEAP_MS = 1_800_000;

/** Gives the device's clock after the reading, or why the reading does not count. */
export function admit(
  clock: Clock | undefined,
  { time, value }: { time: number; value: number },
  now: number,
  resetMs: number,
): Clock | 'late' | 'repeat' {
  if (clock && resetMs > 0) {
    if (time === clock.newest && value === clock.value) return 'repeat';
    if (time < (clock.leaptFrom ?? clock.newest)) {
      const { lastLate = { time, value } } = clock;
      clock.lastLate = { time, value };
      clock.lateSince ??= now;
      if (now - clock.lateSince < resetMs || (time === lastLate.time && value === lastLate.value))
        return 'late';
    }
  }
  const next: Clock = { newest: time, value, heardAt: now };
  const expected = clock ? clock.newest + (now - clock.heardAt) : now;
  if (time > expected + LEAP_MS) next.leaptFrom = clock?.newest ?? -Infinity;
  return next;
}
