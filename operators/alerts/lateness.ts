// Detects readings that are older than one their device has already sent. A backlog looks like a clock that was set
// back, so arrival time decides: after `resetMs` of nothing but older, differing readings, the new time is accepted.

export interface Clock {
  newest: number;
  /** The value of the last accepted reading. */
  value?: number;
  /** When `newest` arrived. */
  heardAt: number;
  /** `newest` before a jump forward. Until the next reading confirms the jump, only readings older than this are late. */
  leaptFrom?: number;
  /** When the first of an unbroken run of late readings arrived. */
  lateSince?: number;
  /** The last reading of that run. */
  lastLate?: { time: number; value: number };
}

/** A timestamp this far ahead of what arrival time predicts may be a single outlier. */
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
