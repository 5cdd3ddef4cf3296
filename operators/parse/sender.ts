// The options that the parsers share, and whose readings a message holds.
import { z } from 'freshet';
import type { Message } from '../reading.js';
import { checkLength } from './limits.js';
import { TimeZone, unknownZone } from './time-zone.js';
import { getOwn } from './values.js';

/** The fields that hold the sensor's id in RIoTBench's SYS, TAXI and FIT data. */
export const RIOTBENCH_ID_FIELDS: readonly string[] = Object.freeze([
  'source',
  'taxi_identifier',
  'subjectId',
]);

export const parserOptions = z.strictObject({
  sensorField: z
    .union([z.string(), z.array(z.string()).readonly()])
    .default([])
    .describe(
      "The field of the payload, or named part of the topic, that holds the sensor's id. Of several, the first present is used. Without one, the sensor is the topic.",
    ),
  timezone: z
    .string()
    .refine((name) => TimeZone.named(name), { error: ({ input }) => unknownZone(String(input)) })
    .optional()
    .describe('The IANA zone of times that name none, such as `Europe/Berlin`. Default: UTC.'),
  time: z
    .enum(['payload', 'arrival'])
    .default('payload')
    .describe("With `arrival`, the payload's times are ignored: for devices whose clocks cannot be trusted."),
});

interface NamedValue {
  name: string;
  value: number | string | boolean | null;
}

export interface Sender {
  sensor: string;
  /** The name of the payload's value that gave the id, if one did. */
  idField?: string;
}

export function senderFinder(
  sensorField: string | readonly string[],
): (message: Message, values: readonly NamedValue[]) => Sender {
  const candidates = [sensorField].flat();
  return (message, values) => {
    for (const field of candidates) {
      const id = values.find(({ name }) => name === field)?.value ?? '';
      if (id !== '') return { sensor: checkLength(String(id), 'sensor id'), idField: field };
      const fromTopic = getOwn(message.fields, field);
      if (fromTopic) return { sensor: fromTopic };
    }
    return { sensor: message.topic };
  };
}
