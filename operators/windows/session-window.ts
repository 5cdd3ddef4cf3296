import { declarePart, z, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import type { Summary } from './aggregate.js';
import type { Timed } from './assigner.js';
import { sessionAssigner } from './session-assigner.js';
import { duration, sharedOptions, windowing } from './windowing.js';
import type { WindowOperator, WindowOptions } from './windowing.js';

export const declaration = declarePart({
  name: 'sessionWindow',
  summary: 'Aggregates each key over bursts of activity, which a gap in event time ends.',
  options: z.strictObject({
    gapMs: duration.describe('Tuples this far apart, or further, are in different sessions.'),
    ...sharedOptions,
  }),
});

export function sessionWindow<
  T extends Timed = NumericReading,
  Accumulator = unknown,
  Result extends object = Summary,
  EmitLate extends boolean = false,
>(
  options: WindowOptions<OptionsOf<typeof declaration>, T, Accumulator, Result, EmitLate>,
): WindowOperator<T, Result, EmitLate> {
  return declaration.operator(options, (o) => {
    if (o.aggregate && !o.aggregate.merge) throw new Error('its aggregate needs a merge function');
    return windowing(o, sessionAssigner(o.gapMs));
  });
}
