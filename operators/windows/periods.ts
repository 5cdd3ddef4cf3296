// For operators that split a stretch of time at the boundaries of windows.
import { z } from 'freshet';
import { monthCount, monthGrid, shiftGrid, shiftList } from './calendar.js';
import type { Span } from './closed-spans.js';
import { alignmentOptions } from './fixed-assigner.js';
import { DAY, gridOf, type Grid } from './grid.js';
import { duration } from './windowing.js';

/** A longer stretch comes from a wrong clock, or would flood the steps that follow. */
export const MAX_SPLIT = { ms: 366 * DAY, cells: 100_000 };

export const periodOptions = {
  sizeMs: duration.optional().describe('Windows of this length, as in `tumblingWindow`.'),
  months: monthCount.optional().describe('Or windows of this many months, as in `monthWindow`.'),
  shifts: shiftList.optional().describe('Or a window for each shift, as in `shiftWindow`.'),
  ...alignmentOptions,
};

export function periodGrid(options: z.output<z.ZodObject<typeof periodOptions>>): Grid {
  const { sizeMs, months, shifts, timezone, offsetMs } = options;
  if ([sizeMs, months, shifts].filter(Boolean).length !== 1) {
    throw new Error('give one of "sizeMs", "months" and "shifts"');
  }
  if (sizeMs) return gridOf(sizeMs, offsetMs, timezone);
  if (months) return monthGrid(months, offsetMs, timezone);
  if (offsetMs !== 0) throw new Error('"offsetMs" does not apply to shifts');
  return shiftGrid(shifts!, timezone);
}

export function canSplit(grid: Grid, start: number, end: number): boolean {
  return end - start <= Math.min(MAX_SPLIT.ms, MAX_SPLIT.cells * grid.shortestMs);
}

/** The parts of a stretch of time that lie in each cell, in order. None is empty. */
export function* split(grid: Grid, start: number, end: number): Generator<Span & { cell: number }> {
  for (let cell = grid.cellAt(start); start < end; cell++) {
    const next = Math.min(grid.startOf(cell + 1), end);
    if (next > start) yield { start, end: next, cell };
    start = next;
  }
}
