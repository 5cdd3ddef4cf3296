import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import { meanOf, numberOf, slide, withoutOverflow } from './numbers.js';

export const declaration = declarePart({
  name: 'slidingRegression',
  summary:
    "Fits a line to a key's latest readings, taken as evenly spaced, and forecasts the next ones. " +
    'As in RIoTBench, the first forecast comes with the reading after the window has filled.',
  options: z.strictObject({
    window: z.int().min(2).max(10_000).default(10).describe('Readings that the line is fitted to.'),
    horizon: z.int().min(1).max(1_000).default(10).describe('Steps to forecast.'),
  }),
});

/** `time` is that of the latest reading, `value` is the next step, and `values` is every step. */
export interface Forecast extends NumericReading {
  values: number[];
}

function extrapolate(history: readonly number[], steps: number): number[] {
  const n = history.length;
  const mean = meanOf(history);
  // Positions count from the window's middle, so precision does not decay as the stream grows.
  const middle = (n - 1) / 2;
  let covariance = 0;
  for (let i = 0; i < n; i++) covariance += (i - middle) * (history[i]! - mean);
  const slope = covariance / ((n * (n * n - 1)) / 12);

  const values = [];
  for (let step = 1; step <= steps; step++) values.push(withoutOverflow(mean + slope * (middle + step)));
  return values;
}

export function slidingRegression(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(
    options,
    ({ window, horizon }): OperatorSpec<NumericReading, Forecast, number[]> => ({
      state: {},
      implementations: {
        'least-squares': ({ state }) =>
          emitEach((reading, emit) => {
            const history = state.get() ?? [];
            const wasFull = history.length >= window;
            slide(history, numberOf(reading), window);
            state.set(history);
            if (!wasFull) return;
            const values = extrapolate(history, horizon);
            // Spreading into an object that then gains a property is several times slower in V8.
            const { sensor, name, time, unit, fields } = reading;
            const forecast: Forecast = { sensor, name, time, value: values[0]!, values };
            if (unit !== undefined) forecast.unit = unit;
            if (fields) forecast.fields = fields;
            emit(forecast);
          }),
      },
    }),
  );
}
