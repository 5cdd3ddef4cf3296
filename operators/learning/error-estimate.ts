import { declarePart, emitEach, z, type OperatorSpec } from 'freshet';
import type { NumericReading } from '../reading.js';
import { numberOf } from '../statistics/numbers.js';
import type { Prediction } from './predictor.js';

export const declaration = declarePart({
  name: 'errorEstimate',
  summary:
    "Adds to each prediction its `error`: (actual − predicted) / the key's latest average. Merge predictions " +
    'and averages under one key. The error is `null` while either is unknown, or the average is zero.',
  options: z.strictObject({}),
});

type Scored = Prediction & { error: number | null };

export function errorEstimate() {
  return declaration.operator({}, (): OperatorSpec<Prediction | NumericReading, Scored, number> => ({
    state: {},
    implementations: {
      relative: ({ state }) =>
        emitEach((input, emit) => {
          if (!('model' in input)) return state.set(numberOf(input));
          const error = ((input.actual ?? NaN) - input.value) / (state.get() ?? NaN);
          emit({ ...input, error: Number.isFinite(error) ? error : null });
        }),
    },
  }));
}
