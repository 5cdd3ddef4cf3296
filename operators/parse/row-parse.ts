import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { parseParts, type PayloadReading, setOwn } from 'freshet/formats';
import type { Message, Row } from '../reading.js';
import { emitParsed } from './emit-parsed.js';
import { parserOptions } from './options.js';
import { bySender, senderOf, type Sender } from './sender.js';

export const declaration = declarePart({
  name: 'rowParse',
  summary:
    'Turns each message into one row of named values, from the formats that `senmlParse` reads. A batch, several times or a repeated name give several rows.',
  options: parserOptions.extend({
    keepNulls: z
      .boolean()
      .default(false)
      .describe('A `null` or `nan` in plain JSON is a missing value, and is not left out.'),
  }),
});

export function rowParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ sensorField, time, ...rules }): OperatorSpec<Message, Row> => {
    const idFields = [sensorField].flat();

    function readRows(message: Message, now: number): Row[] {
      const rows: Row[] = [];
      const parts = parseParts(message.payload, { now, idFields, timesEnvelope: true, ...rules });
      for (const part of bySender(parts, idFields)) {
        for (const row of rowsOf(part, senderOf(message, part, idFields))) rows.push(row);
      }
      // Only now, since even a wrong clock shows which values belong together.
      if (time === 'arrival') for (const row of rows) row.time = now;
      return rows;
    }

    return {
      implementations: { json: (ctx) => emitParsed(ctx, (message) => readRows(message, ctx.arrival)) },
    };
  });
}

/** One row for each time, and another wherever a name repeats at that time. */
function rowsOf(readings: PayloadReading[], { sensor, idField }: Sender): Row[] {
  const rows: Row[] = [];
  const latest = new Map<number, Row>();
  let row: Row | undefined;

  function put(name: string, value: PayloadReading['value'], time: number, unit?: string): void {
    if (row?.time !== time) row = latest.get(time);
    if (!row || Object.hasOwn(row.values, name)) {
      rows.push((row = { sensor, time, values: {} }));
      latest.set(time, row);
    }
    setOwn(row.values, name, value);
    if (unit !== undefined) setOwn((row.units ??= {}), name, unit);
  }

  for (const { name, value, unit, time, sum } of readings) {
    put(name, value, time, unit);
    if (sum !== undefined) put(`${name}.sum`, sum, time);
  }
  const id = rows.length > 1 && readings.find(({ name }) => name === idField);
  return id ? withIdInEach(rows, id) : rows;
}

/** A pack gives its id once, for all of its times. */
function withIdInEach(rows: Row[], { name, value }: PayloadReading): Row[] {
  for (const { values } of rows) if (!Object.hasOwn(values, name)) setOwn(values, name, value);
  return rows.filter(({ values }) => Object.keys(values).length > 1);
}
