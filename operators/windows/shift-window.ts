import { declarePart, z, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import type { Summary } from './aggregate.js';
import type { Timed } from './assigner.js';
import { shiftGrid, shiftList } from './calendar.js';
import { alignmentOptions, fixedAssigner } from './fixed-assigner.js';
import { sharedOptions, windowing } from './windowing.js';
import type { WindowOperator, WindowOptions } from './windowing.js';

export const declaration = declarePart({
  name: 'shiftWindow',
  summary: 'Aggregates each key over each shift of a weekly plan. Tuples between shifts are dropped.',
  options: z.strictObject({
    shifts: shiftList.describe(
      "Such as `{ name: 'night', start: '22:00', end: '06:00', days: ['mon', 'tue'] }`. Without `days`, it starts every day.",
    ),
    timezone: alignmentOptions.timezone,
    ...sharedOptions,
  }),
});

export function shiftWindow<
  T extends Timed = NumericReading,
  Accumulator = unknown,
  Result extends object = Summary,
  EmitLate extends boolean = false,
>(
  options: WindowOptions<OptionsOf<typeof declaration>, T, Accumulator, Result, EmitLate>,
): WindowOperator<T, Result & { shift: string }, EmitLate> {
  return declaration.operator(options, (o) => windowing(o, fixedAssigner(shiftGrid(o.shifts, o.timezone))));
}
