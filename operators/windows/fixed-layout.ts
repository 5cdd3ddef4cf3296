import { z } from 'freshet';
import { firstEndingAfter, overlapsAny } from './closed-spans.js';
import { gridOf, HOUR } from './grid.js';
import type { Layout } from './windowing.js';

export const alignmentOptions = {
  timezone: z.string().optional().describe('An IANA zone whose clocks the windows follow. Without it, UTC.'),
  offsetMs: z
    .int()
    .min(-(2 ** 40))
    .max(2 ** 40)
    .default(0)
    .describe('Moves every boundary later: six hours gives days from 06:00.'),
};

/** Windows of `sizeMs` that start every `stepMs`. Each claims its first step. */
export function fixedLayout(
  sizeMs: number,
  stepMs: number,
  { timezone, offsetMs }: z.output<z.ZodObject<typeof alignmentOptions>>,
): Layout {
  const grid = gridOf(stepMs, offsetMs, timezone);
  const cells = sizeMs / stepMs;
  const stretches = timezone !== undefined && stepMs > HOUR;
  return {
    reachMs: stretches ? sizeMs + HOUR : sizeMs,
    claimOf: ({ start }) => ({ start, end: grid.startOf(grid.cellAt(start) + 1) }),
    add({ open, closed, tuples }, value, aggregate) {
      const last = grid.cellAt(value.time);
      let index = firstEndingAfter(open, value.time);
      let added = false;
      for (let cell = last - cells + 1; cell <= last; cell++) {
        const [start, next] = [grid.startOf(cell), grid.startOf(cell + 1)];
        const skippedByClocks = start === next;
        if (skippedByClocks) continue;
        const window = open[index];
        if (window?.start === start) {
          window.accumulator = aggregate.add(window.accumulator, value);
          window.used = tuples;
        } else if (overlapsAny(closed, start, next)) {
          continue;
        } else {
          const accumulator = aggregate.add(aggregate.create(), value);
          const end = grid.startOf(cell + cells);
          open.splice(index, 0, { start, end, first: value, accumulator, used: tuples });
        }
        index++;
        added = true;
      }
      return added;
    },
  };
}
