// The time in the field that the option `timeField` names.
import { Rejection } from '../../platform/errors.js';
import { quote } from '../limits.js';
import { requireTime, type TimeFrame } from '../time.js';
import type { PayloadReading } from '../values.js';

export const isTimeField = (name: string, { timeField }: TimeFrame): boolean =>
  typeof timeField === 'string' && (name === timeField || name.endsWith(`.${timeField}`));

/**
 * Takes the time out of the readings. A field deeper than its name says, such as `samples.0.at` for `at`, times
 * what is beside it, and the first also times what is outside them all.
 */
export function withNamedTime(readings: PayloadReading[], field: string, frame: TimeFrame): PayloadReading[] {
  /** By the path of the object that holds each, with its last dot. */
  const times = new Map<string, number>();
  const candidates = readings.filter(({ name }) => isTimeField(name, frame));
  for (const { name, value } of candidates.sort((a, b) => a.name.length - b.name.length)) {
    const holder = name.slice(0, -field.length);
    if (times.has(holder)) throw new Rejection(`there are several times in ${quote(name)}`);
    if (holderOf(name, times) === undefined) times.set(holder, requireTime(value, frame));
  }
  const first = readings.map(({ name }) => holderOf(name, times)).find((holder) => holder !== undefined);
  const withoutIndexes = (path: string) => path.replace(/\d+/g, '0');
  const shapes = new Set([...times.keys()].map(withoutIndexes));

  return readings.filter((reading) => {
    const holder = holderOf(reading.name, times);
    const lacksOwn = holder === undefined && holderOf(withoutIndexes(reading.name), shapes) !== undefined;
    if (first === undefined || lacksOwn) {
      throw new Rejection(`${quote(reading.name)} has no time: the timeField ${quote(field)} is missing`);
    }
    reading.time = times.get(holder ?? first)!;
    return reading.name !== (holder ?? first) + field;
  });
}

/** The outermost of the objects around a name that is among `holders`. */
function holderOf(name: string, holders: { has(path: string): boolean }): string | undefined {
  let end = 0;
  while (!holders.has(name.slice(0, end))) {
    end = name.indexOf('.', end) + 1;
    if (end === 0) return undefined;
  }
  return name.slice(0, end);
}
