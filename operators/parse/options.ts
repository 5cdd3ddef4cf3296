// The options that the parsers and `annotate` share.
import { z } from 'freshet';
import { DATE_ORDERS, isEncoding, TIME_UNITS, TimeZone, unknownZone } from 'freshet/formats';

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

export const columnNames = z
  .array(z.string().min(1))
  .min(1)
  .refine((names) => new Set(names).size === names.length, 'a name is given twice')
  .readonly();

export const formatOptions = {
  delimiter: z
    .string()
    .regex(/^[^"\r\n]$/, 'give one character, other than a quote or a line end')
    .optional()
    .describe('The cell separator. Default: whichever of comma, semicolon, tab and `|` fits.'),
  decimal: z
    .enum(['.', ','])
    .optional()
    .describe('The decimal mark. Default: the one that the numbers show.'),
};
