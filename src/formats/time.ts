// Times as devices write them. Results are whole milliseconds since the epoch.
import type { TimeZone } from './time-zone.js';

/** What a payload's times are read against. */
export interface TimeFrame {
  /** When the payload arrived. */
  now: number;
  /** The zone of times that name none. UTC if absent. */
  zone?: TimeZone;
}

/** July 1978. Anything earlier is an offset, an uptime counter or a clock that was never set. */
export const FIRST_ABSOLUTE_SECOND = 2 ** 28;
/** The year 5138. A larger number is in a finer unit than seconds. */
export const LAST_SECOND = 1e11;
/** The end of what a Date holds. */
export const LAST_MS = 8.64e15;

/** The names under which devices send their time, most preferred first. */
export const TIME_KEYS: readonly string[] = [
  'time',
  'Time',
  'ts',
  'timestamp',
  'Timestamp',
  'tst',
  'dateTime',
  'received_at',
  'last_seen',
];

const EPOCH = /^\d+(?:\.\d+)?$/;
const ISO_8601 = /^(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d)(?:\.(\d+))?(Z|[+-]\d\d:?\d\d)?$/;

/** Reads ISO 8601, or epoch time in s, ms, µs or ns. `undefined` if the value is not a usable time. */
export function readTime(value: unknown, frame: TimeFrame): number | undefined {
  let ms = NaN;
  if (typeof value === 'number') ms = fromEpoch(value);
  else if (typeof value === 'string')
    ms = EPOCH.test(value) ? fromEpoch(Number(value)) : fromIso(value, frame);
  return ms >= FIRST_ABSOLUTE_SECOND * 1000 && ms <= LAST_MS ? Math.round(ms) : undefined;
}

function fromEpoch(count: number): number {
  if (count <= LAST_SECOND) return count * 1000;
  if (count <= LAST_SECOND * 1e3) return count;
  return count <= LAST_SECOND * 1e6 ? count / 1e3 : count / 1e6;
}

function fromIso(text: string, { now, zone }: TimeFrame): number {
  const parts = ISO_8601.exec(text);
  if (!parts) return NaN;
  const [year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0] = parts.slice(1, 7).map(Number);
  const [fraction = '', offset] = parts.slice(7);
  const midnight = Date.UTC(year, month - 1, day);
  // Date.UTC carries 30 February into March, and takes the year 0099 for 1999.
  const isRealDate = year >= 100 && day >= 1 && month >= 1 && month <= 12 && midnight < Date.UTC(year, month);
  if (!isRealDate || hour > 23 || minute > 59 || second > 59) return NaN;

  const wall = midnight + ((hour * 60 + minute) * 60 + second) * 1000;
  const ms = Number(fraction.slice(0, 4).padEnd(4, '0')) / 10;
  if (offset) return wall - offsetMs(offset) + ms;
  return (zone ? zone.instantOf(wall, now) : wall) + ms;
}

function offsetMs(offset: string): number {
  if (offset === 'Z') return 0;
  const hours = Number(offset.slice(1, 3));
  const minutes = Number(offset.slice(-2));
  if (hours > 23 || minutes > 59) return NaN;
  return (offset.startsWith('-') ? -1 : 1) * (hours * 60 + minutes) * 60_000;
}
