// Grids whose cells differ in length: calendar months, and a week of shifts.
import { z } from 'freshet';
import { DAY, HOUR, wallClockOf, searchFrom, type Grid } from './grid.js';

const MINUTE = 60_000;
const WEEK = 7 * DAY;
const MEAN_MONTH = (365.2425 * DAY) / 12;
const WEEKDAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'] as const;
const FIRST_MONDAY = Date.UTC(1970, 0, 5);
/** The most that a change of the clocks lengthens or shortens a cell. */
const CLOCK_CHANGE_MS = HOUR;

export const monthCount = z.literal([1, 2, 3, 4, 6, 12]);

export function monthGrid(months: number, offsetMs: number, timezone: string | undefined): Grid {
  const instantOf = wallClockOf(timezone);
  const startOf = (cell: number): number => instantOf(Date.UTC(1970, cell * months) + offsetMs);
  return {
    shortestMs: months * 28 * DAY,
    longestMs: months * 31 * DAY + CLOCK_CHANGE_MS,
    startOf,
    cellAt: (time) => searchFrom(Math.floor((time - offsetMs) / (months * MEAN_MONTH)), startOf, time),
  };
}

const timeOfDay = z
  .string()
  .regex(/^(?:(?:[01]?\d|2[0-3]):[0-5]\d|24:00)$/, 'expected a time such as "06:00"');

export const shiftList = z
  .array(
    z.strictObject({
      name: z.string().min(1),
      start: timeOfDay,
      end: timeOfDay,
      days: z.array(z.enum(WEEKDAYS)).min(1).readonly().optional(),
    }),
  )
  .min(1)
  .max(200)
  .readonly();

export type Shift = z.output<typeof shiftList>[number];

/** A shift, or the time between two, in ms of wall-clock time since Monday began. */
interface Slot {
  start: number;
  end: number;
  name?: string;
}

/** Each shift is a cell, and so is each gap between two. */
export function shiftGrid(shifts: readonly Shift[], timezone: string | undefined): Grid {
  const instantOf = wallClockOf(timezone);
  const slots = weekOf(shifts);
  const weekOfCell = (cell: number): number => Math.floor(cell / slots.length);
  const slotOf = (cell: number): Slot => slots[cell - weekOfCell(cell) * slots.length]!;
  const wallTimeOf = (cell: number): number => FIRST_MONDAY + weekOfCell(cell) * WEEK + slotOf(cell).start;

  /** When the clocks skip 02:30, it is read as 03:30. It must still not come after a boundary at 03:00. */
  function startOf(cell: number): number {
    const wallTime = wallTimeOf(cell);
    let start = instantOf(wallTime);
    for (let next = cell + 1; wallTimeOf(next) < wallTime + CLOCK_CHANGE_MS; next++) {
      start = Math.min(start, instantOf(wallTimeOf(next)));
    }
    return start;
  }

  const lengths = slots.filter(({ name }) => name).map(({ start, end }) => end - start);
  return {
    shortestMs: Math.min(...lengths),
    longestMs: Math.max(...lengths) + CLOCK_CHANGE_MS,
    startOf,
    cellAt: (time) => searchFrom(Math.floor(((time - FIRST_MONDAY) / WEEK) * slots.length), startOf, time),
    shiftOf: (cell) => slotOf(cell).name,
  };
}

/** The slots that fill one week, in order. Throws if two shifts overlap. */
function weekOf(shifts: readonly Shift[]): Slot[] {
  const worked = shifts.flatMap(({ name, start, end, days = WEEKDAYS }) => {
    const from = msOf(start);
    const lengthMs = (msOf(end) - from + DAY) % DAY || DAY;
    return [...new Set(days)].map((day) => {
      const start = (WEEKDAYS.indexOf(day) * DAY + from) % WEEK;
      return { name, day, start, end: start + lengthMs };
    });
  });
  worked.sort((a, b) => a.start - b.start);
  return worked.flatMap((slot, index): Slot[] => {
    const next = worked[index + 1] ?? { ...worked[0]!, start: worked[0]!.start + WEEK };
    if (slot.end > next.start) {
      throw new Error(`the shifts "${slot.name}" (${slot.day}) and "${next.name}" (${next.day}) overlap`);
    }
    return slot.end === next.start ? [slot] : [slot, { start: slot.end, end: next.start }];
  });
}

function msOf(timeOfDay: string): number {
  const [hours, minutes] = timeOfDay.split(':').map(Number);
  return hours! * HOUR + minutes! * MINUTE;
}
