import { TimeZone, unknownZone } from 'freshet/formats';

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

/** Event time cut into numbered cells. Cell `k` runs from `startOf(k)` up to `startOf(k + 1)`. */
export interface Grid {
  startOf(cell: number): number;
  cellAt(time: number): number;
}

/** The date at which a zone's offset from UTC is read, to align the cells. Stored windows depend on it: never change it. */
const REFERENCE_DATE = Date.UTC(2025, 0, 1);

export function gridOf(stepMs: number, offsetMs: number, timezone: string | undefined): Grid {
  if (timezone === undefined) return evenGrid(stepMs, offsetMs);
  const zone = TimeZone.named(timezone);
  if (!zone) throw new Error(unknownZone(timezone));
  const firstInstantOf = (wallTime: number): number => zone.instantOf(wallTime, -Infinity);
  const usual = evenGrid(stepMs, offsetMs + firstInstantOf(REFERENCE_DATE) - REFERENCE_DATE);
  // Moving the clocks by an hour leaves these cells aligned, and a repeated hour gets cells of its own.
  if (HOUR % stepMs === 0) return usual;
  if (stepMs < HOUR) throw new Error('with a timezone, a step of under an hour must divide an hour');

  const startOf = (cell: number): number => firstInstantOf(cell * stepMs + offsetMs);
  function cellAt(time: number): number {
    let cell = usual.cellAt(time);
    while (startOf(cell) > time) cell--;
    while (startOf(cell + 1) <= time) cell++;
    return cell;
  }
  return { startOf, cellAt };
}

function evenGrid(stepMs: number, offsetMs: number): Grid {
  return {
    startOf: (cell) => cell * stepMs + offsetMs,
    cellAt: (time) => Math.floor((time - offsetMs) / stepMs),
  };
}
