import type { OperatorContext, z } from 'freshet';
import type { parseParts } from 'freshet/formats';
import type { Reading } from '../reading.js';
import { emitParsed } from './emit-parsed.js';
import type { parserOptions } from './options.js';
import { bySender, senderOf } from './sender.js';

/** Emits what `parse` finds in each payload, as the readings of its sender. */
export function readingsOf(
  ctx: OperatorContext,
  o: z.output<typeof parserOptions>,
  parse: typeof parseParts,
) {
  const idFields = [o.sensorField].flat();
  return emitParsed(ctx, (message) => {
    const readings: Reading[] = [];
    for (const part of bySender(parse(message.payload, { now: ctx.arrival, idFields, ...o }), idFields)) {
      const { sensor, idField } = senderOf(message, part, idFields);
      for (const { name, value, time, unit, sum } of part) {
        if (name === idField) continue;
        const reading: Reading =
          unit === undefined ? { sensor, name, value, time } : { sensor, name, value, time, unit };
        if (sum !== undefined) reading.sum = sum;
        if (message.fields) reading.fields = message.fields;
        readings.push(reading);
      }
    }
    return readings;
  });
}
