import { declarePart, z, type OptionsOf } from 'freshet';
import type { NumericReading } from '../reading.js';
import type { Summary } from './aggregate.js';
import { firstEndingAfter, overlapsAny } from './closed-spans.js';
import { duration, sharedOptions, windowing } from './windowing.js';
import type { Layout, Timed, WindowOperator, WindowOptions } from './windowing.js';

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
    return windowing(o, sessionLayout(o.gapMs));
  });
}

/** Each tuple covers the gap after it, and those that overlap are one session. */
function sessionLayout(gapMs: number): Layout {
  return {
    reachMs: gapMs,
    claimOf: (window) => window,
    add({ open, closed, tuples }, value, aggregate) {
      const [start, end] = [value.time, value.time + gapMs];
      if (overlapsAny(closed, start, end)) return false;

      const index = firstEndingAfter(open, start);
      const [session, next] = [open[index], open[index + 1]];
      if (!session || session.start >= end) {
        const accumulator = aggregate.add(aggregate.create(), value);
        open.splice(index, 0, { start, end, first: value, accumulator, used: tuples });
        return true;
      }
      session.accumulator = aggregate.add(session.accumulator, value);
      session.start = Math.min(session.start, start);
      session.end = Math.max(session.end, end);
      session.used = tuples;
      // No session is shorter than the gap, so a tuple joins at most two.
      if (next && next.start < end) {
        session.accumulator = aggregate.merge!(session.accumulator, next.accumulator);
        session.end = next.end;
        open.splice(index + 1, 1);
      }
      return true;
    },
  };
}
