// Detects readings that are older than one their device has already sent. A backlog looks like a clock that was set
// back, so arrival time decides: after `resetMs` of nothing but older, differing readings, the new time is accepted.
import { z, type OperatorContext } from 'freshet';
import { DeviceRecords } from '../devices.js';
import { checkTime, isTimedByArrival } from './alert.js';

export const clockResetMs = z
  .int()
  .min(0)
  .default(60_000)
  .describe(
    'A device that sends only late readings for this much arrival time has had its clock set back. With 0, none is late.',
  );

export interface Measured {
  time: number;
  value: number;
  /** The device whose clock gave the time. */
  sensor?: string;
}

export function checkMeasured(reading: Measured): void {
  checkTime(reading);
  if (!Number.isFinite(reading.value)) throw new Error('"value" is not a finite number');
}

export interface Clocked {
  /** Devices that share a key need not agree on the time. */
  clocks?: Map<string, Clock>;
}

interface Clock {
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

/** Gives a function that says whether a reading counts. It drops a repeat, and rejects a late reading. */
export function latenessFilter(
  ctx: OperatorContext,
  resetMs: number,
): (state: Clocked, reading: Measured) => boolean {
  const devices = new DeviceRecords(ctx.state.map<Clock>('clocks'));

  /** Moves the device's clock, or says why the reading does not count. */
  function judge(state: Clocked, reading: Measured): 'late' | 'repeat' | undefined {
    const { time, sensor = '' } = reading;
    const { now } = ctx;
    const clocks = (state.clocks ??= new Map<string, Clock>());
    // A reading that was dated by its arrival says nothing of its device's own clock.
    const byArrival = isTimedByArrival(time, ctx);
    const name = byArrival ? `${sensor}\0arrival` : sensor;
    const before = devices.get(clocks, name);
    // Replayed dead letters must not move the clock: a long run of them would look like a clock that was set back.
    if (resetMs > 0 && ctx.isOverdue && before && now < before.heardAt) return 'late';
    const clock = byArrival ? { newest: time, heardAt: now } : admit(before, reading, now, resetMs);
    if (typeof clock === 'string') return clock;
    devices.set(clocks, name, clock);
    return undefined;
  }

  return (state, reading) => {
    const verdict = judge(state, reading);
    if (verdict === 'repeat') ctx.drop('repeat');
    if (verdict === 'late') ctx.reject('late: its device has sent a newer reading; see clockResetMs');
    return verdict === undefined;
  };
}

/** Gives the device's clock after the reading, or why the reading does not count. */
function admit(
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
