import { declarePart, Rejection, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { Row } from '../reading.js';
import { tableOnDemand, tableOptions } from './table.js';

interface Wanted {
  sensor: string;
  time?: number;
}

export const declaration = declarePart({
  name: 'tableLookup',
  summary:
    "For each `{ sensor, time }`, emits the stored row, or without a time the sensor's newest. A miss is rejected.",
  options: z.strictObject(tableOptions),
});

export function tableLookup(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Wanted, Row> => ({
    effects: true,
    implementations: {
      store(ctx) {
        const table = tableOnDemand(o, ctx);
        return ctx.async(
          async (wanted: Wanted, { signal }) => {
            if (typeof wanted?.sensor !== 'string' || !Number.isFinite(wanted.time ?? 0)) {
              throw new Rejection('a lookup must be { sensor } or { sensor, time }');
            }
            const time = wanted.time ?? undefined;
            const row = await (await table()).lookup(wanted.sensor, time, signal);
            if (row) return row;
            const when = time === undefined ? '' : ` at ${time}`;
            throw new Rejection(`"${o.table}" has no row of "${wanted.sensor}"${when}`);
          },
          { retry: true },
        );
      },
    },
  }));
}
