import { declarePart, seededRandom, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import type { NumericReading, Reading } from '../reading.js';

export const declaration = declarePart({
  name: 'secondMoment',
  summary:
    "Estimates the sum of the squares of how often each of a key's values has occurred (Alon, Matias and " +
    'Szegedy). It measures how repetitive a series is, and is not the variance.',
  options: z.strictObject({
    samples: z
      .int()
      .min(1)
      .max(10_000)
      .default(10)
      .describe(
        'Positions sampled. The result is exact up to this many readings; four times more halves the error.',
      ),
  }),
});

/** A uniform sample of positions in the stream, with how often each one's value has come since. */
interface Reservoir {
  length: number;
  samples: { value: Reading['value']; count: number }[];
}

function admit(reservoir: Reservoir, value: Reading['value'], size: number): void {
  const { samples } = reservoir;
  for (const sample of samples) if (sample.value === value) sample.count++;
  // Seeded by position, so that a replay draws the same.
  const draw = seededRandom(++reservoir.length)();
  const slot = samples.length < size ? samples.length : Math.floor(draw * reservoir.length);
  if (slot < size) samples[slot] = { value, count: 1 };
}

function estimate({ length, samples }: Reservoir): number {
  return (length * samples.reduce((sum, { count }) => sum + 2 * count - 1, 0)) / samples.length;
}

export function secondMoment(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ samples }): OperatorSpec<Reading, NumericReading, Reservoir> => ({
    state: {},
    implementations: {
      ams: ({ state }) =>
        map(({ sensor, name, time, value }) => {
          const reservoir = state.get() ?? { length: 0, samples: [] };
          admit(reservoir, value, samples);
          state.set(reservoir);
          return { sensor, name, time, value: estimate(reservoir) };
        }),
    },
  }));
}
