// What a device's timestamps show when they are set against their arrival: how often it delivers readings that it
// has saved up, whether its clock is stuck, and whether a reading is one that it has sent before.
import { addToReport, type Report, type Stamped } from '../devices.js';

/** A timestamp may be as coarse as a minute, and is seldom finer than a second. */
const STUCK_AFTER_MS = { least: 2_000, most: 60_000 };
/** A single change may be a correction. */
const STUCK_AFTER_CHANGES = 2;
/** Equal readings that arrive closer together than this are two readings. */
const REPEAT_AFTER_MS = 1_000;
/** An interval is forgotten once the device has gone this many of them with no such pause. */
const INTERVALS_REMEMBERED = 3;

/** Its report is that of the latest timestamp to arrive. */
export interface Habits extends Report {
  /** When that timestamp first arrived. */
  since: number;
  /** When it last arrived. */
  heardAt: number;
  /** How many later messages have brought another value under it. */
  changes: number;
  /** The latest long pause that ended in saved-up readings. */
  pause?: { ms: number; endedAt: number };
  /** The shorter of the last two such pauses, since one alone is an outage. */
  intervalMs?: number;
}

/** `stuck`: values change and the timestamp does not. `repeat`: the device's last reading, sent again. */
export type Verdict = 'sound' | 'stuck' | 'repeat';

export function noHabits(): Habits {
  return { time: NaN, readings: [], since: 0, heardAt: 0, changes: 0 };
}

/** Updates the habits with a reading. `reachMs` is the length of a window. */
export function judge(
  habits: Habits,
  reading: Stamped,
  now: number,
  reachMs: number,
  latenessMs: number,
): Verdict {
  const pauseMs = now - habits.heardAt;
  habits.heardAt = now;
  if (reading.time !== habits.time) {
    learnInterval(habits, reading.time - habits.time, pauseMs, reachMs);
    habits.time = reading.time;
    if (habits.readings.length > 1) habits.readings.length = 1;
    habits.readings[0] = reading;
    habits.since = now;
    habits.changes = 0;
    return 'sound';
  }
  // Without a name, these may be different devices that agree on the time.
  if (reading.sensor === undefined) return 'sound';

  const news = addToReport(habits, reading);
  if (news === 'changed' && pauseMs > 0) habits.changes++;
  const frozenMs = now - habits.since;
  const patienceMs = latenessMs + Math.min(Math.max(reachMs, STUCK_AFTER_MS.least), STUCK_AFTER_MS.most);
  if (habits.changes >= STUCK_AFTER_CHANGES && frozenMs >= patienceMs) return 'stuck';
  return news === 'repeat' && frozenMs >= REPEAT_AFTER_MS ? 'repeat' : 'sound';
}

/** A device that is merely slow has nothing for the windows of its pause, so only saved-up readings count. */
function learnInterval(habits: Habits, stepMs: number, pauseMs: number, reachMs: number): void {
  const { pause, heardAt } = habits;
  const wasSavedUp = stepMs > 0 && stepMs < 0.75 * pauseMs;
  if (pauseMs > reachMs && wasSavedUp) {
    habits.intervalMs = pause && Math.min(pause.ms, pauseMs);
    habits.pause = { ms: pauseMs, endedAt: heardAt };
  } else if (pause && heardAt - pause.endedAt > INTERVALS_REMEMBERED * pause.ms) {
    habits.pause = habits.intervalMs = undefined;
  }
}
