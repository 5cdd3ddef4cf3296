import { declarePart, z, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import type { Summary } from './aggregate.js';
import { alignmentOptions, fixedAssigner } from './fixed-assigner.js';
import type { Timed } from './assigner.js';
import { gridOf } from './grid.js';
import { duration, sharedOptions, windowing } from './windowing.js';
import type { WindowOperator, WindowOptions } from './windowing.js';

/** A tuple is folded into every window that it is in. */
const MAX_OVERLAP = 1_500;

export const declaration = declarePart({
  name: 'slidingWindow',
  summary: 'Aggregates each key over overlapping windows of event time.',
  options: z.strictObject({
    sizeMs: duration.describe("A window's length: 1 to 1,500 whole steps."),
    stepMs: duration.describe('The time from the start of one window to the next.'),
    ...alignmentOptions,
    ...sharedOptions,
  }),
});

export function slidingWindow<
  T extends Timed = NumericReading,
  Accumulator = unknown,
  Result extends object = Summary,
  EmitLate extends boolean = false,
>(
  options: WindowOptions<OptionsOf<typeof declaration>, T, Accumulator, Result, EmitLate>,
): WindowOperator<T, Result, EmitLate> {
  return declaration.operator(options, (o) => {
    const overlap = o.sizeMs / o.stepMs;
    if (!Number.isInteger(overlap) || overlap > MAX_OVERLAP) {
      throw new Error(`sizeMs must be stepMs times a whole number from 1 to ${MAX_OVERLAP}`);
    }
    if (overlap > o.maxOpen)
      throw new Error(`maxOpen must be at least ${overlap}, the windows a tuple is in`);
    return windowing(o, fixedAssigner(gridOf(o.stepMs, o.offsetMs, o.timezone), overlap));
  });
}
