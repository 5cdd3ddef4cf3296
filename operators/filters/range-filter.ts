import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { Gappy } from './split.js';

const range = z.tuple([z.number(), z.number()]).refine(([min, max]) => min <= max, 'min is above max');

export const declaration = declarePart({
  name: 'rangeFilter',
  summary:
    'Screens out values that are outside the range for their name, or are not numbers. Other names pass.',
  options: z.strictObject({
    ranges: z.record(z.string(), range).describe('`[min, max]` by name. The bounds themselves pass.'),
    outside: z
      .enum(['drop', 'blank'])
      .default('drop')
      .describe('`blank` passes the reading on with the value `null`, for `interpolate` to fill.'),
  }),
});

type Screened<T, Outside> = Outside extends 'blank' ? Omit<T, 'value'> & Pick<Gappy, 'value'> : T;

export function rangeFilter<T extends Gappy, Outside extends 'drop' | 'blank' = 'drop'>(
  options: OptionsOf<typeof declaration> & { outside?: Outside },
) {
  return declaration.operator(options, (o): OperatorSpec<T, Screened<T, Outside>> => {
    const ranges = new Map(Object.entries(o.ranges));

    function passes({ name, value }: T): boolean {
      const bounds = ranges.get(name);
      return !bounds || (typeof value === 'number' && value >= bounds[0] && value <= bounds[1]);
    }

    return {
      implementations: {
        compare: (context) =>
          emitEach((reading, emit) => {
            if (passes(reading)) emit(reading);
            else if (o.outside === 'blank') emit({ ...reading, value: null });
            else context.drop('out of range');
          }),
      },
    };
  });
}
