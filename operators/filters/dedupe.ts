import { declarePart, emitEach, z, type Operator, type OperatorContext, type OptionsOf } from 'freshet';
import { merge, type OperatorFunction } from 'rxjs';
import { isTimedByArrival } from '../alerts/alert.js';
import { endOfGrace } from '../devices.js';
import { callback } from '../options.js';

export const declaration = declarePart({
  name: 'dedupe',
  summary: "Passes one of a key's tuples for each id, and drops or merges the copies that follow it.",
  options: z.strictObject({
    id: callback<(value: unknown) => unknown>().describe(
      'A function from a tuple to its id: text or a number.',
    ),
    withinMs: z.int().min(1).describe('How long an id is remembered after its first tuple arrives.'),
    merge: callback<(kept: unknown, copy: unknown) => unknown>()
      .optional()
      .describe('`(kept, copy) => merged`. The first tuple then waits for its copies.'),
    waitMs: z.int().min(1).optional().describe('With `merge`: how long it waits. Default: `withinMs`.'),
  }),
});

export type DedupeOptions<T> = Omit<OptionsOf<typeof declaration>, 'id' | 'merge'> & {
  id: (value: T) => string | number | bigint;
  merge?: (kept: T, copy: T) => T;
};

/** The first tuple with an id. */
interface First<T> {
  /** Its own time, or else its arrival. */
  time: number;
  /** Present while it waits for copies to merge. */
  held?: { value: T };
}

export function dedupe<T>(options: DedupeOptions<T>): Operator<T, T> {
  return declaration.operator(options, (o) => {
    if (o.waitMs !== undefined && !o.merge) throw new Error('"waitMs" needs "merge"');
    if ((o.waitMs ?? 0) > o.withinMs) throw new Error('"waitMs" must not be longer than "withinMs"');
    return { state: { timers: true }, implementations: { exact: (ctx) => passFirst(ctx, options) } };
  });
}

function passFirst<T>(ctx: OperatorContext, options: DedupeOptions<T>): OperatorFunction<T, T> {
  const { withinMs, waitMs = withinMs } = options;
  const firsts = ctx.state.map<First<T>>('firsts');
  const waiting = delayQueue(ctx, 'waiting', waitMs);
  const remembered = delayQueue(ctx, 'remembered', withinMs);

  function onTuple(value: T, emit: (value: T) => void): void {
    const id = options.id(value);
    if (typeof id !== 'string' && typeof id !== 'bigint' && !Number.isFinite(id)) {
      throw new Error('the tuple has no id: "id" must return text or a number');
    }
    const stamp = (value as { time?: number } | undefined)?.time;
    const time = Number.isFinite(stamp) ? stamp! : ctx.now;
    const byArrival = isTimedByArrival(time, ctx);

    // A backlog brings tuples together that reuse an id and are far apart in event time. So a first tuple is stored
    // under its id and its slot of event time, and a copy is in the same slot or next to it.
    const slot = Math.floor(time / withinMs);
    for (const place of ['arrival', slot - 1, slot, slot + 1]) {
      const first = firsts.get(`${place} ${id}`);
      if (first && (Math.abs(time - first.time) < withinMs || (byArrival && place === 'arrival'))) {
        return onCopy(first, value);
      }
    }
    const name = `${byArrival ? 'arrival' : slot} ${id}`;
    firsts.set(name, options.merge ? { time, held: { value } } : { time });
    remembered.push(name);
    if (options.merge) waiting.push(name);
    else emit(value);
  }

  function onCopy({ held }: First<T>, copy: T): void {
    if (!held || !options.merge) return ctx.drop('duplicate');
    const merged = options.merge(held.value, copy);
    if (merged === undefined) throw new Error('"merge" returned nothing');
    held.value = merged;
    ctx.drop('merged');
  }

  function release(name: string, emit: (value: T) => void): void {
    const first = firsts.get(name);
    if (!first?.held) return;
    firsts.set(name, { time: first.time });
    emit(first.held.value);
  }

  function forget(name: string, emit: (value: T) => void): void {
    release(name, emit);
    firsts.delete(name);
  }

  return (source) =>
    merge(emitEach(release)(waiting.due), emitEach(forget)(remembered.due), emitEach(onTuple)(source));
}

/** Emits each name `delayMs` after it was pushed. After a restart it waits for the copies that the broker queued. */
function delayQueue(ctx: OperatorContext, label: string, delayMs: number) {
  const timer = ctx.state.named(`${label}-timer`);
  const queue = ctx.state.list<[name: string, dueAt: number]>(label);

  function push(name: string): void {
    if (queue.length === 0) timer.wakeAt(ctx.now + delayMs);
    queue.push([name, ctx.now + delayMs]);
  }

  function takeDue(_: number, emit: (name: string) => void): void {
    for (let next; (next = queue.first());) {
      const dueAt = Math.max(next[1], endOfGrace(ctx.listeningSince, delayMs));
      if (dueAt > ctx.now) return timer.wakeAt(dueAt);
      queue.shift();
      emit(next[0]);
    }
  }

  return { push, due: emitEach(takeDue)(timer.wakes) };
}
