// Compares a device's timestamps with their arrival times, to learn how often it uploads buffered readings, whether
// its clock is stuck, and whether a reading is a duplicate.
import { addToReport, type Report, type Stamped } from '../devices.js';

/** How long a timestamp must stay the same to count as stuck. Devices' clocks tick once a second to once a minute. */
const STUCK_AFTER_MS = { least: 2_000, most: 60_000 };
/** Changes of value under one timestamp that mark a clock as stuck. A single change may be a correction. */
const STUCK_AFTER_CHANGES = 2;
/** Equal readings that arrive closer together than this are not duplicates. */
const REPEAT_AFTER_MS = 1_000;
/** An upload interval is forgotten after this many intervals without such a pause. */
const INTERVALS_REMEMBERED = 3;

/** The inherited `Report` holds the readings of the timestamp that arrived last. */
export interface DeviceHistory extends Report {
  /** When that timestamp first arrived. */
  since: number;
  /** When that timestamp last arrived. */
  heardAt: number;
  /** How many later messages have brought another value with that timestamp. */
  changes: number;
  /** The latest long pause that ended with buffered readings. */
  pause?: { ms: number; endedAt: number };
  /** The shorter of the last two such pauses, since a single pause may be an outage. */
  intervalMs?: number;
}

/** `stuck`: values change and the timestamp does not. `repeat`: the device's last reading, sent again. */
export type ReadingKind = 'normal' | 'stuck' | 'repeat';

export function emptyHistory(): DeviceHistory {
  return { time: NaN, readings: [], since: 0, heardAt: 0, changes: 0 };
}

/** Records a reading in the history, and classifies it. `reachMs` is the length of a window. */
export function classify(
  history: DeviceHistory,
  reading: Stamped,
  now: number,
  reachMs: number,
  latenessMs: number,
): ReadingKind {
  const pauseMs = now - history.heardAt;
  history.heardAt = now;
  if (reading.time !== history.time) {
    learnInterval(history, reading.time - history.time, pauseMs, reachMs);
    history.time = reading.time;
    if (history.readings.length > 1) history.readings.length = 1;
    history.readings[0] = reading;
    history.since = now;
    history.changes = 0;
    return 'normal';
  }
  // Without a name, these may be different devices that agree on the time.
  if (reading.sensor === undefined) return 'normal';

  const news = addToReport(history, reading);
  if (news === 'changed' && pauseMs > 0) history.changes++;
  const frozenMs = now - history.since;
  const patienceMs = latenessMs + Math.min(Math.max(reachMs, STUCK_AFTER_MS.least), STUCK_AFTER_MS.most);
  if (history.changes >= STUCK_AFTER_CHANGES && frozenMs >= patienceMs) return 'stuck';
  return news === 'repeat' && frozenMs >= REPEAT_AFTER_MS ? 'repeat' : 'normal';
}

/** Only pauses that end with buffered readings count. A device that is merely slow has no readings for the windows it skips. */
function learnInterval(history: DeviceHistory, stepMs: number, pauseMs: number, reachMs: number): void {
  const { pause, heardAt } = history;
  const wasBuffered = stepMs > 0 && stepMs < 0.75 * pauseMs;
  if (pauseMs > reachMs && wasBuffered) {
    history.intervalMs = pause && Math.min(pause.ms, pauseMs);
    history.pause = { ms: pauseMs, endedAt: heardAt };
  } else if (pause && heardAt - pause.endedAt > INTERVALS_REMEMBERED * pause.ms) {
    history.pause = history.intervalMs = undefined;
  }
}
