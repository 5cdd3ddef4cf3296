import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { Row } from '../reading.js';
import { MAX_ROWS } from './training-set.js';

export const declaration = declarePart({
  name: 'collectRows',
  summary: "Gathers a key's rows into batches for `trainingSets`, to train on a stream without a table.",
  options: z.strictObject({
    count: z.int().min(1).max(MAX_ROWS).default(300).describe('Rows in a batch.'),
    once: z.boolean().default(false).describe("Emit a key's first batch only, and ignore its later rows."),
  }),
});

export function collectRows(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(
    options,
    ({ count, once }): OperatorSpec<Row, { rows: Row[] }, Row[] | 'done'> => ({
      state: {},
      implementations: {
        count: ({ state }) =>
          emitEach((row, emit) => {
            const rows = state.get() ?? [];
            if (rows === 'done') return;
            if (rows.push(row) < count) return state.set(rows);
            state.set(once ? 'done' : []);
            emit({ rows });
          }),
      },
    }),
  );
}
