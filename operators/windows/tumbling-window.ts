import { declarePart, z, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import type { Summary } from './aggregate.js';
import { alignmentOptions, fixedAssigner } from './fixed-assigner.js';
import type { Timed } from './assigner.js';
import { gridOf } from './grid.js';
import { duration, sharedOptions, windowing } from './windowing.js';
import type { WindowOperator, WindowOptions } from './windowing.js';

export const declaration = declarePart({
  name: 'tumblingWindow',
  summary: 'Aggregates each key over back-to-back windows of event time.',
  options: z.strictObject({
    sizeMs: duration.describe("A window's length."),
    ...alignmentOptions,
    ...sharedOptions,
  }),
});

export function tumblingWindow<
  T extends Timed = NumericReading,
  Accumulator = unknown,
  Result extends object = Summary,
  EmitLate extends boolean = false,
>(
  options: WindowOptions<OptionsOf<typeof declaration>, T, Accumulator, Result, EmitLate>,
): WindowOperator<T, Result, EmitLate> {
  return declaration.operator(options, (o) =>
    windowing(o, fixedAssigner(gridOf(o.sizeMs, o.offsetMs, o.timezone))),
  );
}
