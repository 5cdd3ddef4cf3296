// What the sources that connect to a device have in common.
import { setTimeout as delay } from 'node:timers/promises';
import { z, type SampleMessage, type StepContext } from 'freshet';
import { parsePayload } from 'freshet/formats';
import type { Reading } from '../reading.js';

const MAX_POINTS = 10_000;

export const sensorOption = z.string().min(1).describe("The readings' `sensor`");

export const timeoutOption = z.int().min(1).max(600_000);

/** The values to read from a device, by the names of their readings. */
export const byName = <Point extends z.ZodType>(point: Point) =>
  z.record(z.string().min(1), point).refine((points) => {
    const { length } = Object.keys(points);
    return length >= 1 && length <= MAX_POINTS;
  }, `give from 1 to ${MAX_POINTS} of them`);

export interface Point {
  sensor: string;
  name: string;
  unit?: string;
}

export function readingOf(
  { sensor, name, unit }: Point,
  value: Reading['value'],
  time: number,
  context?: StepContext,
): Reading {
  const reading: Reading = { sensor, name, value, time };
  if (unit !== undefined) reading.unit = unit;
  if (context?.onEach) reading.fields = { node: context.node };
  return reading;
}

/** A source's `fromMessage`: a sample on the topic `SENSOR/NAME` is a value of that point. */
export function fromSamples(points: readonly Point[]): (message: SampleMessage) => Reading | undefined {
  const byTopic = new Map(points.map((point) => [`${point.sensor}/${point.name}`, point]));
  return ({ topic, payload }) => {
    const point = byTopic.get(topic);
    const sample = point && parsePayload(payload, { now: Date.now() })[0];
    return sample && readingOf(point, sample.value, sample.time);
  };
}

/** A number where that is exact, and otherwise the digits as text. */
export const fromInt64 = (value: bigint): number | string =>
  Number.isSafeInteger(Number(value)) ? Number(value) : String(value);

/** The shortest decimal that is the same 32-bit float: 21.3, and not 21.299999237060547. */
export function fromFloat32(value: number): number {
  // Large whole numbers, such as a meter's count, keep every digit.
  if (Number.isSafeInteger(value)) return value;
  for (let digits = 1; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return value;
}

/** Waits for `ms`, or until the source stops. */
export const pause = (ms: number, signal: AbortSignal): Promise<void> =>
  delay(ms, undefined, { signal }).catch(() => {});

/** An error as one line. A failed connection to a name with several addresses has a code and no message. */
export function causeOf(error: unknown): string {
  const { message, code } = error as NodeJS.ErrnoException;
  return (message || (code ?? String(error))).replace(/\s+/g, ' ').trim();
}
