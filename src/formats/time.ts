// Times as devices and people write them. Results are whole milliseconds since the epoch.
import { Rejection } from '../platform/errors.js';
import { quote } from './limits.js';
import { luxon, memoized } from './on-demand.js';
import { TimeZone, unknownZone } from './time-zone.js';

export const TIME_UNITS = ['s', 'ms', 'us', 'ns'] as const;
export const DATE_ORDERS = ['dmy', 'mdy', 'ymd'] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

export interface TimeOptions {
  /** When the payload arrived, in ms since the epoch: the time of readings that have none. */
  now: number;
  /** The IANA zone of times that name none. Default UTC. */
  timezone?: string;
  /** The name or path of the value that holds the time, or `false` if none does. Default: a time key. */
  timeField?: string | false;
  /** The unit of epoch times. Default: told by their size. */
  timeUnit?: (typeof TIME_UNITS)[number];
  /** How times are written, in Luxon's tokens. */
  timeFormat?: string;
  /** How to read a date such as `01/02/2024`. */
  dateOrder?: DateOrder;
}

/** What a payload's times are read against. */
export interface TimeFrame extends Omit<TimeOptions, 'timezone'> {
  zone?: TimeZone | null;
}

export function timeFrame(options: TimeOptions): TimeFrame {
  const { now, timezone, timeField, timeUnit, timeFormat, dateOrder } = options;
  const zone = timezone === undefined ? undefined : TimeZone.named(timezone);
  if (zone === null) throw new RangeError(unknownZone(timezone!));
  return { now, zone, timeField, timeUnit, timeFormat, dateOrder };
}

/** July 1978. SenML reads anything earlier as an offset. */
export const FIRST_ABSOLUTE_SECOND = 2 ** 28;
/** The year 5138. A larger number is in a finer unit than seconds. */
export const LAST_SECOND = 1e11;
/** The end of what a Date holds. */
export const LAST_MS = 8.64e15;
const YEAR_2000 = Date.UTC(2000, 0);
const YEAR_MS = 366 * 86_400_000;

/** The names under which devices send their time, most preferred first. */
const TIME_KEYS = ['time', 'ts', 'timestamp', 'tst', 'datetime', 'receivedat', 'lastseen'];
const LONGEST_TIME_KEY = 'received_at'.length;
const rankOf = memoized(
  (name: string) => TIME_KEYS.indexOf(name.toLowerCase().replace(/(?<=..)[ _-](?=..)/, '')) + 1,
);

/** A time key's place in the order of preference, from 1, in any case and with any separator. Otherwise 0. */
export const timeKeyRank = (name: string): number => (name.length > LONGEST_TIME_KEY ? 0 : rankOf(name));
export const isTimeKey = (name: string): boolean => timeKeyRank(name) > 0;

const COUNT = /^-?\d+(?:\.\d+)?$/;
const ZONE = String.raw` ?(Z|UTC|GMT)?([+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?(?: UTC)?$`;
/** Both give a date, hours, minutes, seconds, a fraction, AM or PM, a name for UTC and an offset. */
const WITH_COLONS = new RegExp(
  String.raw`^(.{6,32}?)(?:(?:T|,? +| at )([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?(?:\s?([AP])\.?M\.?)?${ZONE}|$)`,
  'i',
);
const COMPACT = new RegExp(
  String.raw`^((?:19|20)\d{6})(?:[T _-]?([01]\d|2[0-3])([0-5]\d)(?:([0-5]\d)(?:[.,]|(?=\d{3}$)|(?!\d))(\d+)?)?()${ZONE}|$)`,
  'i',
);
const YEAR_FIRST = /^\d{4}/;

/** The time under a time key. `undefined` if it is none, or looks like a counter or a clock that was never set. */
export function readTime(value: unknown, frame: TimeFrame): number | undefined {
  const time = timeOf(value, frame, true);
  return isLikely(time, frame) ? time : undefined;
}

/**
 * The time in a time column or in `timeField`, in any spelling. Throws `Rejection` if there is none, or if a
 * number looks like a counter and no option says that it is a time.
 */
export function requireTime(value: unknown, frame: TimeFrame): number {
  const time = timeOf(value, frame, false);
  const text = typeof value === 'string' ? value.trim() : JSON.stringify(value);
  const isBelieved = frame.timeField || frame.timeUnit || frame.timeFormat || !COUNT.test(text);
  if (isBelieved ? Math.abs(time) <= LAST_MS : isLikely(time, frame)) return time;
  let problem =
    'is not a usable time: give the option "timeFormat" or "timeUnit", or set "timeField" to false';
  if (frame.timeFormat) problem = `is not a time in the format ${quote(frame.timeFormat)}`;
  else if (frame.dateOrder && dateOrderOf(text)) problem = `is not a date in the order ${frame.dateOrder}`;
  else if (dateOrderOf(text)) problem = 'is an ambiguous date: set the option "dateOrder" to dmy, mdy or ymd';
  throw new Rejection(`${quote(text)} ${problem}`);
}

/** The time in a column that may hold something else, in any spelling. Throws `Rejection` for an ambiguous date. */
export function timeIfAny(text: string, frame: TimeFrame): number | undefined {
  const time = timeOf(text, frame, false);
  if (isLikely(time, frame)) return time;
  return Number.isNaN(time) && dateOrderOf(text) ? requireTime(text, frame) : undefined;
}

/** The order that a date such as `14/11/2023` proves. `undefined` for any text that needs none. */
export function dateOrderOf(text: string): DateOrder | 'ambiguous' | undefined {
  const { any, ...byOrder } = midnightsOf(WITH_COLONS.exec(text.trim())?.[1] ?? '');
  const [order, other] = Object.keys(byOrder) as DateOrder[];
  return other ? (any === undefined ? 'ambiguous' : undefined) : order;
}

/** A gateway whose own clock is not yet set cannot tell what lies in the future. */
const isLikely = (time: number, { now }: TimeFrame): boolean =>
  time >= YEAR_2000 && time <= (now < YEAR_2000 ? LAST_MS : now + YEAR_MS);

/** `NaN` if it is no time. With `inFull`, a date must have its year first and a time of day with seconds. */
function timeOf(value: unknown, frame: TimeFrame, inFull: boolean): number {
  if (typeof value !== 'string' && typeof value !== 'number') return NaN;
  if (frame.timeFormat) return fromFormat(String(value).trim(), frame.timeFormat, frame);
  if (typeof value === 'number' && !maySpellDate(value)) return fromEpoch(value, frame);
  const text = String(value).trim();
  const isCount = COUNT.test(text);
  if (isCount && frame.timeUnit) return fromEpoch(Number(text), frame);
  const parts = COMPACT.exec(text) ?? (isCount ? null : WITH_COLONS.exec(text));
  const time = parts && (!inFull || (parts[4] && YEAR_FIRST.test(text))) ? fromParts(parts, frame) : NaN;
  return isCount && Number.isNaN(time) ? fromEpoch(Number(text), frame) : Math.round(time);
}

/** Whether its digits start with a year, as those of 20231114221000 do. */
const maySpellDate = (count: number): boolean =>
  [1e4, 1e8, 1e10].some((scale) => count >= 1900 * scale && count < 2100 * scale);

function fromEpoch(count: number, { timeUnit }: TimeFrame): number {
  if (timeUnit ? timeUnit === 's' : count <= LAST_SECOND) return Math.round(count * 1000);
  if (timeUnit ? timeUnit === 'ms' : count <= LAST_SECOND * 1e3) return Math.round(count);
  return Math.round(count / ((timeUnit ? timeUnit === 'us' : count <= LAST_SECOND * 1e6) ? 1e3 : 1e6));
}

/** Luxon reads each date once, and the time of day is added here: that is many times as fast. */
function fromParts(parts: RegExpExecArray, { now, zone, dateOrder }: TimeFrame): number {
  const [, date = '', hours = 0, minutes = 0, seconds = 0, fraction, half, utc, offset] = parts;
  const midnights = midnightsOf(date);
  const midnight =
    (dateOrder && !YEAR_FIRST.test(date) && !/[a-z]/i.test(date) ? midnights[dateOrder] : midnights.any) ??
    NaN;
  if (Number.isNaN(midnight) || (half && Number(hours) > 12)) return NaN;
  const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hours);
  const wall = midnight + ((hour * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
  const ms = fraction ? Number(fraction.slice(0, 4).padEnd(4, '0')) / 10 : 0;
  if (offset) return wall + ms - offsetOf(offset);
  return (zone && !utc ? zone.instantOf(wall, now) : wall) + ms;
}

/** An offset such as `+01:00`, in ms: how long before the epoch 1970 began there. */
const offsetOf = memoized((offset: string) => -parse(`1970 ${offset.replace(':', '')}`, 'yyyy ZZZ'));

/** The formats of a date whose separators are spaces, by its shape. Under `any` are those that need no order. */
const DATE_FORMATS: [shape: RegExp, formats: Partial<Record<DateOrder | 'any', string>>][] = [
  [/^\d{8}$/, { any: 'yyyyMMdd' }],
  [/^\d{4} \d\d? \d\d?$/, { any: 'yyyy M d' }],
  [/^\d{4} [a-z]{3} \d\d?$/, { any: 'yyyy MMM d' }],
  [/^\d\d? [a-z]{3} \d\d(\d\d)?$/, { any: 'd MMM yy' }],
  [/^[a-z]{3} \d\d? \d\d(\d\d)?$/, { any: 'MMM d yy' }],
  [/^\d\d? \d\d? \d{4}$/, { dmy: 'd M yyyy', mdy: 'M d yyyy' }],
  [/^\d\d? \d\d? \d\d$/, { dmy: 'd M yy', mdy: 'M d yy', ymd: 'yy M d' }],
];

/** The start of a date in UTC, by each order that makes it a real one, and under `any` if there is no doubt. */
const midnightsOf = memoized((date: string) => {
  const words = date
    .toLowerCase()
    .replace(/^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(?:st|nd|rd|th)\b/g, '')
    .replace(/(?<=\b[a-z]{3})[a-z]+/, '')
    .replace(/[-/., ]+/g, ' ');
  const formats = DATE_FORMATS.find(([shape]) => shape.test(words))?.[1] ?? {};
  const midnights: Partial<Record<DateOrder | 'any', number>> = {};
  for (const [order, format] of Object.entries(formats)) {
    const day = parse(words, format);
    if (!Number.isNaN(day)) midnights[order as DateOrder] = day;
  }
  const [first, ...others] = Object.values(midnights);
  // Nobody who puts the month first writes 01.02.2024.
  if (others.every((other) => other === first) || /\.\d{4}$/.test(date)) midnights.any = first;
  return midnights;
});

/** A token for a zone, outside quotes. */
const NAMES_ZONE = /^(?:[^']|'[^']*')*z/i;

function fromFormat(text: string, format: string, { now, zone }: TimeFrame): number {
  const time = parse(text, format);
  return zone && !Number.isNaN(time) && !NAMES_ZONE.test(format) ? zone.instantOf(time, now) : time;
}

const IN_ENGLISH = { locale: 'en-US', zone: 'utc' };
const parserOf = memoized((format: string) => luxon().DateTime.buildFormatParser(format, IN_ENGLISH));
const parse = (text: string, format: string): number =>
  luxon().DateTime.fromFormatParser(text, parserOf(format), IN_ENGLISH).toMillis();
