import { declarePart, emitEach, type OperatorSpec, type OptionsOf } from 'freshet';
import type { Message, Row } from '../reading.js';
import { parseParts } from './payload/index.js';
import { parserOptions, senderFinder } from './sender.js';
import { setOwn, type PayloadReading } from './values.js';

export const declaration = declarePart({
  name: 'rowParse',
  summary:
    'Turns each message into one row of named values, from the formats that `senmlParse` reads. A batch, or a pack that repeats a name, gives several rows.',
  options: parserOptions,
});

export function rowParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ sensorField, timezone, time }): OperatorSpec<Message, Row> => {
    const senderOf = senderFinder(sensorField);
    return {
      implementations: {
        json: (ctx) =>
          emitEach((message, emit) => {
            const { now } = ctx;
            const rows: Row[] = [];
            for (const part of parseParts(message.payload, { now, timezone, time })) {
              addRows(rows, senderOf(message, part).sensor, part, now);
            }
            if (rows.length === 0) ctx.drop('no readings');
            for (const row of rows) emit(row);
          }),
      },
    };
  });
}

function addRows(rows: Row[], sensor: string, readings: PayloadReading[], now: number): void {
  let row: Row | undefined;
  for (const { name, value, unit, time } of readings) {
    if (!row || Object.hasOwn(row.values, name)) rows.push((row = { sensor, time, values: {} }));
    // The envelope around a device's values often has no time of its own.
    if (row.time === now) row.time = time;
    setOwn(row.values, name, value);
    if (unit !== undefined) setOwn((row.units ??= {}), name, unit);
  }
}
