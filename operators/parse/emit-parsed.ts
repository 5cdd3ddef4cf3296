import { emitEach, type OperatorContext } from 'freshet';
import type { Message } from '../reading.js';

/** A reading, or a row, which has no name. */
type Item = { sensor: string; name?: string; time: number };

/** Emits the readings or rows that `parse` makes of each message. If it throws, the message yields none. */
export function emitParsed<T extends Item>(ctx: OperatorContext, parse: (message: Message) => T[]) {
  return emitEach<Message, T>((message, emit) => {
    const items = parse(message);
    if (items.length === 0) ctx.drop('no readings');
    keepApart(items, ctx.arrival);
    for (const item of items) emit(item);
  });
}

/**
 * Of one message's items that are timed by its arrival, moves each further one of a series a microsecond on, so
 * that a table keyed by series and time can hold them all.
 */
export function keepApart(items: Item[], arrival: number): void {
  if (items.length < 2) return;
  let counts: Map<string, number> | undefined;
  for (const item of items) {
    if (item.time !== arrival) continue;
    const series = `${item.sensor}\0${item.name}`;
    const earlier = (counts ??= new Map<string, number>()).get(series) ?? 0;
    counts.set(series, earlier + 1);
    if (earlier > 0) item.time = (Math.round(arrival * 1_000) + earlier) / 1_000;
  }
}
