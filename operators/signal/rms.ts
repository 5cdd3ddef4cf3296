import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import type { NumericReading } from '../reading.js';
import { levelsOf, type SampleBlock } from './sample-block.js';

export const declaration = declarePart({
  name: 'rms',
  summary: 'Turns a block of samples into a reading named "rms", its root mean square.',
  options: z.strictObject({
    removeMean: z
      .boolean()
      .default(true)
      .describe("Leave out the constant part, such as gravity or a converter's bias."),
  }),
});

export function rms(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ removeMean }): OperatorSpec<SampleBlock, NumericReading> => ({
    implementations: {
      scalar: () =>
        map(({ sensor, time, samples, fields }) => {
          const levels = levelsOf(samples);
          const value = removeMean ? levels.rms : Math.hypot(levels.rms, levels.mean);
          return { sensor, name: 'rms', time, value, ...(fields && { fields }) };
        }),
    },
  }));
}
