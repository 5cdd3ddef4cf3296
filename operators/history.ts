// A bounded history of a key's readings, in order of time, which gives a late reading its two neighbours.
// The newest readings are kept, and of the older ones those around the longest gaps, where a backlog would land.

/** A time further ahead than this is from a wrong clock. */
export const MAX_LEAP_MS = 32 * 86_400_000;

export interface Point<Value> {
  time: number;
  value: Value;
  /** Set if readings just before this one were forgotten: `steady` if their values tell nothing new. */
  forgotten?: 'steady' | 'changed';
}

/** Where a reading belongs: after every point that is not later. */
export function indexFor(points: readonly Point<unknown>[], time: number): number {
  return points.findLastIndex((point) => point.time <= time) + 1;
}

/** If there are over `limit` points, forgets the one in the older half whose loss hides the least time. */
export function thin<Value>(
  points: Point<Value>[],
  limit: number,
  isSteady: (earlier: Point<Value>, later: Point<Value>) => boolean,
): void {
  if (points.length <= limit) return;
  const knownMsBefore = (i: number): number =>
    points[i]!.forgotten ? 0 : points[i]!.time - points[i - 1]!.time;
  const lossAt = (i: number): number => knownMsBefore(i) + knownMsBefore(i + 1);
  let index = 1;
  for (let i = 2; i < limit / 2; i++) if (lossAt(i) < lossAt(index)) index = i;

  const isSteadyUpTo = (i: number): boolean =>
    points[i]!.forgotten ? points[i]!.forgotten === 'steady' : isSteady(points[i - 1]!, points[i]!);
  points[index + 1]!.forgotten = isSteadyUpTo(index) && isSteadyUpTo(index + 1) ? 'steady' : 'changed';
  points.splice(index, 1);
}

export const isFarAhead = (time: number, arrivedAt: number): boolean => time > arrivedAt + MAX_LEAP_MS;

/** Throws if a clock that was plausible at the last reading is now far ahead. */
export function checkLeap(time: number, now: number, last: { time: number; at: number }): void {
  if (isFarAhead(time, now) && !isFarAhead(last.time, last.at) && time > last.time + MAX_LEAP_MS) {
    throw new Error('"time" has jumped over a month into the future');
  }
}
