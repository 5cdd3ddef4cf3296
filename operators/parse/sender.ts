// The options that the parsers share, and whose readings a message holds.
import { Rejection, z } from 'freshet';
import {
  checkLength,
  DATE_ORDERS,
  getOwn,
  isEncoding,
  isInexactId,
  quote,
  TIME_UNITS,
  TimeZone,
  unknownZone,
} from 'freshet/formats';
import type { Message } from '../reading.js';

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
  timeField: z
    .union([z.string().min(1), z.literal(false)])
    .optional()
    .describe(
      'The field that holds the time, such as `meta.sent`, or `false` if none does. Default: one with a name such as `time` or `timestamp`.',
    ),
  timeUnit: z.enum(TIME_UNITS).optional().describe('The unit of epoch times. Default: told by their size.'),
  timeFormat: z
    .string()
    .regex(/[yk]/, 'it must have a year, as in dd/MM/yyyy HH:mm:ss')
    .optional()
    .describe("How times are written, in Luxon's tokens, such as `dd/MM/yyyy HH:mm:ss`."),
  dateOrder: z
    .enum(DATE_ORDERS)
    .optional()
    .describe('The order of day, month and year in a date such as `01/02/2024`.'),
  encoding: z
    .string()
    .refine(isEncoding, 'it is not an encoding: try utf-16le, windows-1252 or shift_jis')
    .optional()
    .describe('The encoding of text without a byte order mark, such as `windows-1252`. Default: UTF-8.'),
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
  idFields: readonly string[],
): (message: Message, values: readonly NamedValue[]) => Sender {
  return (message, values) => {
    for (const field of idFields) {
      const id = values.find(({ name }) => name === field)?.value ?? '';
      if (isInexactId(id)) {
        throw new Rejection(
          `the sensor id in ${quote(field)} is a number that may have lost digits: send it as text`,
        );
      }
      if (id !== '') return { sensor: checkLength(String(id), 'sensor id'), idField: field };
      const fromTopic = getOwn(message.fields, field);
      if (fromTopic) return { sensor: fromTopic };
    }
    return { sensor: message.topic };
  };
}

/** Cuts a pack that holds several sensors' values, each led or each ended by its id, into one part for each. */
export function bySender<T extends NamedValue>(parts: T[][], idFields: readonly string[]): T[][] {
  const hasSeveral = (part: T[]): boolean =>
    part.length > 1 &&
    idFields.some((field) => {
      const first = part.findIndex(({ name }) => name === field);
      return first >= 0 && part.findLastIndex(({ name }) => name === field) > first;
    });
  // Nearly every message has one sender, and must not pay for copies.
  return parts.some(hasSeveral) ? parts.flatMap((part) => cutAtIds(part, idFields)) : parts;
}

function cutAtIds<T extends NamedValue>(part: T[], idFields: readonly string[]): T[][] {
  const field = idFields.find((field) => part.some(({ name, value }) => name === field && value !== ''));
  const ids = part.filter(({ name }) => name === field);
  if (ids.every(({ value }) => value === ids[0]!.value)) return [part];
  const leads = part[0] === ids[0];
  if (!leads && part.at(-1) !== ids.at(-1)) {
    throw new Rejection(`it has several ids in ${quote(field!)}: put each before its sensor's values`);
  }
  const pieces: T[][] = [];
  part.forEach((value, index) => {
    if (index === 0 || part[leads ? index : index - 1]!.name === field) pieces.push([]);
    pieces.at(-1)!.push(value);
  });
  return pieces;
}
