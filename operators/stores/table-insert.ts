import { declarePart, z, type OptionsOf, type SinkSpec } from 'freshet';
import type { Row } from '../reading.js';
import { openTable, tableOptions } from './table.js';

const MAX_BATCH = 1_000;

export const declaration = declarePart({
  name: 'tableInsert',
  summary: 'Stores each row once, however often it is repeated, for `tableLookup` and `tableRange` to read.',
  options: z.strictObject({
    ...tableOptions,
    keepMs: z
      .number()
      .positive()
      .optional()
      .describe('Delete rows that were logged this long before the newest. Default: keep all'),
  }),
});

export function tableInsert(options: OptionsOf<typeof declaration>) {
  return declaration.sink(options, (o): SinkSpec<Row> => ({
    maxBatch: MAX_BATCH,
    async open(ctx) {
      const table = await openTable(o, ctx);
      // Ids are unique only within a step, and a table is shared.
      const writer = `${ctx.topology}/${ctx.step}/`;
      return {
        async write(batch, signal) {
          await table.insert(
            batch.map(({ id, now, value }) => ({ id: writer + id, logged: now, row: value })),
            signal,
          );
          const newest = batch.at(-1);
          // Deletes more rows than a batch can add, so that expired rows never pile up, but too few to stall the stream.
          if (o.keepMs && newest) await table.expire(newest.now - o.keepMs, 2 * MAX_BATCH, signal);
        },
        close: () => table.close(),
      };
    },
  }));
}
