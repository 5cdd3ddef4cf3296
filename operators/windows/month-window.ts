import { declarePart, z, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import type { Summary } from './aggregate.js';
import type { Timed } from './assigner.js';
import { monthCount, monthGrid } from './calendar.js';
import { alignmentOptions, fixedAssigner } from './fixed-assigner.js';
import { HOUR } from './grid.js';
import { sharedOptions, windowing } from './windowing.js';
import type { WindowOperator, WindowOptions } from './windowing.js';

export const declaration = declarePart({
  name: 'monthWindow',
  summary: 'Aggregates each key over calendar months of event time.',
  options: z.strictObject({
    months: monthCount.default(1).describe('The months in a window, counted from January: 3 gives quarters.'),
    ...alignmentOptions,
    ...sharedOptions,
  }),
});

export function monthWindow<
  T extends Timed = NumericReading,
  Accumulator = unknown,
  Result extends object = Summary,
  EmitLate extends boolean = false,
>(
  options?: WindowOptions<OptionsOf<typeof declaration>, T, Accumulator, Result, EmitLate>,
): WindowOperator<T, Result, EmitLate> {
  return declaration.operator(options, (o) => {
    const grid = monthGrid(o.months, o.offsetMs, o.timezone);
    const endOf = (time: number): number => grid.startOf(grid.cellAt(time) + 1);
    return windowing(o, { ...fixedAssigner(grid), deadline: { endOf, graceMs: HOUR } });
  });
}
