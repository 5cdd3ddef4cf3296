/**
 * Of one message's items that are timed by its arrival, moves each further one of a series a microsecond on, so
 * that a table keyed by series and time can hold them all.
 */
export function keepApart<T extends { time: number }>(
  items: T[],
  arrival: number,
  seriesOf: (item: T) => string,
): void {
  if (items.length < 2) return;
  let counts: Map<string, number> | undefined;
  for (const item of items) {
    if (item.time !== arrival) continue;
    const series = seriesOf(item);
    const earlier = (counts ??= new Map<string, number>()).get(series) ?? 0;
    counts.set(series, earlier + 1);
    if (earlier > 0) item.time = (Math.round(arrival * 1_000) + earlier) / 1_000;
  }
}
