import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import type { NumericReading } from '../reading.js';
import { numberOf, withoutOverflow } from './numbers.js';

export const declaration = declarePart({
  name: 'kalman',
  summary:
    "Replaces each value with a Kalman filter's estimate for its key. The default noises are RIoTBench's.",
  options: z.strictObject({
    processNoise: z.number().min(0).default(0.125).describe('Variance of the true change between readings.'),
    sensorNoise: z.number().positive().default(0.32).describe('Variance of the error of a reading.'),
    initialValue: z
      .number()
      .optional()
      .describe("The estimate before the first reading. Default: that reading. RIoTBench's is 0."),
    initialVariance: z.number().min(0).default(30).describe('Variance of that first estimate.'),
  }),
});

interface Belief {
  estimate: number;
  variance: number;
}

export function kalman(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<NumericReading, NumericReading, Belief> => ({
    state: {},
    implementations: {
      scalar: ({ state }) =>
        map((reading) => {
          const measured = numberOf(reading);
          const belief = state.get() ?? { estimate: o.initialValue ?? measured, variance: o.initialVariance };
          const variance = belief.variance + o.processNoise;
          const gain = variance / (variance + o.sensorNoise);
          belief.estimate = withoutOverflow(belief.estimate + gain * (measured - belief.estimate));
          belief.variance = (1 - gain) * variance;
          state.set(belief);
          return { ...reading, value: belief.estimate };
        }),
    },
  }));
}
