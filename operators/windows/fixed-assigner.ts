import { z } from 'freshet';
import { firstEndingAfter, overlapsAny } from './closed-spans.js';
import { isBetweenShifts, type Grid } from './grid.js';
import type { WindowAssigner, Outcome } from './assigner.js';

export const alignmentOptions = {
  timezone: z.string().optional().describe('An IANA zone whose clocks the windows follow. Without it, UTC.'),
  offsetMs: z
    .int()
    .min(-(2 ** 40))
    .max(2 ** 40)
    .default(0)
    .describe('Moves every boundary later: six hours gives days from 06:00.'),
};

/** A window starts in each cell of the grid, and is `cells` long. Closing it makes its first cell final. */
export function fixedAssigner(grid: Grid, cells = 1): WindowAssigner {
  return {
    reachMs: (cells - 1) * grid.shortestMs + grid.longestMs,
    stepMs: grid.shortestMs,
    labelsOf: grid.shiftOf && (({ start }) => ({ shift: grid.shiftOf!(grid.cellAt(start)) })),
    finalRangeOf: ({ start }) => ({ start, end: grid.startOf(grid.cellAt(start) + 1) }),
    nameOf: ({ start }) => String(start),
    add({ open, closed, tuples, keptUntil = -Infinity }, kept, value, aggregate) {
      const last = grid.cellAt(value.time);
      if (isBetweenShifts(grid, last)) return 'outside';
      let index = firstEndingAfter(open, value.time);
      let outcome: Outcome = 'late';
      for (let cell = last - cells + 1; cell <= last; cell++) {
        const [start, next] = [grid.startOf(cell), grid.startOf(cell + 1)];
        const skippedByClocks = start === next;
        if (skippedByClocks) continue;
        let window = open[index];
        if (window?.start === start) {
          window.accumulator = aggregate.add(window.accumulator, value);
        } else {
          const end = grid.startOf(cell + cells);
          window = end <= keptUntil ? kept.get(String(start)) : undefined;
          if (window ? !kept.allowed : overlapsAny(closed, start, next)) continue;
          const accumulator = aggregate.add(window ? window.accumulator : aggregate.create(), value);
          if (window) kept.remove(window);
          window = window ? { ...window, accumulator } : { start, end, first: value, accumulator, used: 0 };
          open.splice(index, 0, window);
        }
        window.used = tuples;
        index++;
        if (outcome !== 'added') outcome = window.revision ? 'amended' : 'added';
      }
      return outcome;
    },
  };
}
