import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import { numberOf, withoutOverflow } from './numbers.js';

export const declaration = declarePart({
  name: 'blockAverage',
  summary:
    "Emits the mean of each block of a key's readings, at the time of the last. Blocks do not overlap.",
  options: z.strictObject({
    size: z.int().min(1).default(5).describe('Readings in a block.'),
  }),
});

interface Block {
  sum: number;
  count: number;
}

export function blockAverage(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ size }): OperatorSpec<NumericReading, NumericReading, Block> => ({
    state: {},
    implementations: {
      sum: ({ state }) =>
        emitEach((reading, emit) => {
          const block = state.get() ?? { sum: 0, count: 0 };
          block.sum = withoutOverflow(block.sum + numberOf(reading));
          state.set(block);
          if (++block.count < size) return;
          const value = block.sum / block.count;
          block.sum = block.count = 0;
          emit({ ...reading, value });
        }),
    },
  }));
}
