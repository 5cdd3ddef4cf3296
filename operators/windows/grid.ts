import { memoized, TimeZone, unknownZone } from 'freshet/formats';

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

/** Event time cut into numbered cells. Cell `k` runs from `startOf(k)` up to `startOf(k + 1)`. */
export interface Grid {
  /** The usual length of the shortest cell that can hold a window. */
  shortestMs: number;
  /** No cell that can hold a window is longer. */
  longestMs: number;
  startOf(cell: number): number;
  cellAt(time: number): number;
  /** On a grid of shifts: the name of a cell's shift, or `undefined` between two shifts. */
  shiftOf?(cell: number): string | undefined;
}

export const isBetweenShifts = (grid: Grid, cell: number): boolean =>
  grid.shiftOf !== undefined && grid.shiftOf(cell) === undefined;

/** The date at which a zone's offset from UTC is read, to align the cells. Stored windows depend on it: never change it. */
const REFERENCE_DATE = Date.UTC(2025, 0, 1);

export function gridOf(stepMs: number, offsetMs: number, timezone: string | undefined): Grid {
  if (timezone === undefined) return evenGrid(stepMs, offsetMs);
  const instantOf = wallClockOf(timezone);
  const usual = evenGrid(stepMs, offsetMs + instantOf(REFERENCE_DATE) - REFERENCE_DATE);
  // Moving the clocks by an hour leaves these cells aligned, and a repeated hour gets cells of its own.
  if (HOUR % stepMs === 0) return usual;
  if (stepMs < HOUR) throw new Error('with a timezone, a step of under an hour must divide an hour');

  const startOf = (cell: number): number => instantOf(cell * stepMs + offsetMs);
  const cellAt = (time: number): number => searchFrom(usual.cellAt(time), startOf, time);
  return { shortestMs: stepMs, longestMs: stepMs + HOUR, startOf, cellAt };
}

function evenGrid(stepMs: number, offsetMs: number): Grid {
  return {
    shortestMs: stepMs,
    longestMs: stepMs,
    startOf: (cell) => cell * stepMs + offsetMs,
    cellAt: (time) => Math.floor((time - offsetMs) / stepMs),
  };
}

/** Gives the first instant at which the zone's clocks show a time, which is counted as if it were UTC. */
export function wallClockOf(timezone: string | undefined): (wallTime: number) => number {
  if (timezone === undefined) return (wallTime) => wallTime;
  const zone = TimeZone.named(timezone);
  if (!zone) throw new Error(unknownZone(timezone));
  // Near a change of the clocks the zone is slow, and every tuple asks for the same few boundaries.
  return memoized((wallTime: number) => zone.instantOf(wallTime, -Infinity));
}

/** Finds the cell that holds `time`, from a guess that is near it. */
export function searchFrom(guess: number, startOf: Grid['startOf'], time: number): number {
  let cell = guess;
  while (startOf(cell) > time) cell--;
  while (startOf(cell + 1) <= time) cell++;
  return cell;
}
