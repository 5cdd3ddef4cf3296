import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import { meanOf, slide } from '../statistics/numbers.js';
import type { Gappy } from './split.js';

export const declaration = declarePart({
  name: 'interpolate',
  summary:
    "Replaces a missing value (`null`) with the mean of its key's latest real numbers. " +
    'With no history it stays missing.',
  options: z.strictObject({
    window: z.int().min(1).max(10_000).default(5).describe('Real values remembered.'),
    names: z.array(z.string()).optional().describe('Only these are filled. By default all are.'),
  }),
});

export function interpolate<T extends Gappy>(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ window, names }): OperatorSpec<T, T, number[]> => {
    const filled = names && new Set(names);
    return {
      state: {},
      implementations: {
        mean: ({ state }) =>
          map((reading) => {
            const { name, value } = reading;
            if (filled && !filled.has(name)) return reading;
            if (value === null) {
              const history = state.get();
              return history ? { ...reading, value: meanOf(history) } : reading;
            }
            if (typeof value === 'number' && Number.isFinite(value)) {
              const history = state.get() ?? [];
              slide(history, value, window);
              state.set(history);
            }
            return reading;
          }),
      },
    };
  });
}
