import { declarePart, Rejection, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { Row } from '../reading.js';
import { tableOnDemand, tableOptions } from './table.js';

/** Milliseconds since the epoch. `from` is included, and `to` is not. */
interface Span {
  from: number;
  to: number;
}

export const declaration = declarePart({
  name: 'tableRange',
  summary: 'For each `{ from, to }`, emits the stored rows with from ≤ time < to as one batch, oldest first.',
  options: z.strictObject({
    ...tableOptions,
    by: z
      .enum(['time', 'logged'])
      .default('time')
      .describe("Compare the row's own time, or the time at which its source logged it"),
    limit: z
      .int()
      .min(1)
      .max(1_000_000)
      .default(10_000)
      .describe('Of more rows than this, the newest are given'),
  }),
});

const isTime = (value: unknown): boolean => typeof value === 'number' && !Number.isNaN(value);

export function tableRange(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Span, Span & { rows: Row[] }> => ({
    effects: true,
    implementations: {
      store(ctx) {
        const table = tableOnDemand(o, ctx);
        return ctx.async(
          async (span: Span, { signal }) => {
            if (!isTime(span?.from) || !isTime(span.to)) {
              throw new Rejection('a range must be { from, to }, in milliseconds');
            }
            const { from, to } = span;
            return {
              from,
              to,
              rows: await (await table()).range({ from, to, by: o.by, limit: o.limit }, signal),
            };
          },
          { retry: true },
        );
      },
    },
  }));
}
