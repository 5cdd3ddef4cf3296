// The durable forms of the operators that use timers. They run on the engine's time.
import { asyncScheduler, type ThrottleConfig } from 'rxjs';
import type { DurableOperator, Stage } from './stage.js';
import { copy } from './storable.js';
import { Unsupported } from './wrappers.js';

/** The engine's timers are in whole ms, and always in the future. */
function durationOf(ms: number, scheduler: unknown): number {
  if (scheduler && scheduler !== asyncScheduler)
    throw new Unsupported('cannot be durable on another scheduler', 'it without one');
  if (!Number.isFinite(+ms)) throw new Unsupported('has a bad duration', 'a finite number of ms');
  return Math.max(1, Math.ceil(ms));
}

function hold(stage: Stage, value: unknown): void {
  stage.value<[unknown]>().set([copy(value)]);
}

/** Releases what `hold` kept, and returns whether there was anything. */
function releaseHeld(stage: Stage): boolean {
  const held = stage.value<[unknown]>().get();
  if (!held) return false;
  stage.value().delete();
  stage.release(held[0]);
  return true;
}

/** Ends the key's output without waiting for its timer. `empty` releases or discards what the stage holds. */
function endNow(stage: Stage, empty: () => void): void {
  stage.timers.cancel(stage);
  empty();
  stage.end();
}

/** Ends the key's output now, or leaves that to `endIfAsked` if the stage still holds values. */
function endAfter(stage: Stage, isHolding: boolean): void {
  if (isHolding) stage.value('ending').set(true);
  else stage.end();
}

function endIfAsked(stage: Stage): boolean {
  if (!stage.value('ending').get()) return false;
  stage.value('ending').delete();
  stage.end();
  return true;
}

/** Sets the timer for the next tick of a period. Ticks with nothing to emit are never scheduled. */
function awaitTick(stage: Stage, start: number, period: number): void {
  const { now, timers } = stage;
  let due = start + (Math.floor(Math.max(0, now - start) / period) + 1) * period;
  // If the value comes from a timer that was set before the tick that is due right now, it belongs to that tick.
  if (now > start && due - period === now && (timers.firing?.setAt ?? now) < now - period) due = now;
  timers.set(stage, due, due - period);
}

export function debounceTime(ms: number, scheduler?: unknown): DurableOperator {
  const quiet = durationOf(ms, scheduler);
  return {
    keeps: 'timers',
    create(stage) {
      const due = () => stage.value<number>('due');
      const flush = (): void => {
        due().delete();
        releaseHeld(stage);
      };
      return {
        next(value) {
          hold(stage, value);
          due().set(stage.now + quiet);
          if (!stage.timers.has(stage)) stage.timers.set(stage, stage.now + quiet);
        },
        onTimer: () => (due().get()! > stage.now ? stage.timers.set(stage, due().get()!) : flush()),
        end: () => endNow(stage, flush),
      };
    },
  };
}

export function throttleTime(ms: number, scheduler?: unknown, config?: ThrottleConfig): DurableOperator {
  const silence = durationOf(ms, scheduler);
  const { leading = true, trailing = false } = config ?? {};
  return {
    keeps: 'timers',
    create: (stage) => ({
      next(value) {
        const isOpen = !stage.timers.has(stage);
        if (trailing && !(isOpen && leading)) hold(stage, value);
        if (isOpen) stage.timers.set(stage, stage.now + silence);
        if (isOpen && leading) stage.emit(value);
      },
      onTimer() {
        if (releaseHeld(stage) && !endIfAsked(stage)) stage.timers.set(stage, stage.now + silence);
      },
      end: () => endAfter(stage, !!stage.value().get()),
    }),
  };
}

export function auditTime(ms: number, scheduler?: unknown): DurableOperator {
  const wait = durationOf(ms, scheduler);
  return {
    keeps: 'timers',
    create: (stage) => ({
      next(value) {
        hold(stage, value);
        if (!stage.timers.has(stage)) stage.timers.set(stage, stage.now + wait);
      },
      onTimer() {
        releaseHeld(stage);
        endIfAsked(stage);
      },
      end: () => endAfter(stage, stage.timers.has(stage)),
    }),
  };
}

export function sampleTime(ms: number, scheduler?: unknown): DurableOperator {
  const period = durationOf(ms, scheduler);
  return {
    keeps: 'clock',
    create: (stage) => ({
      next(value) {
        hold(stage, value);
        if (!stage.timers.has(stage)) awaitTick(stage, stage.timers.startedAt(), period);
      },
      onTimer: () => releaseHeld(stage),
      end: () => endNow(stage, () => stage.value().delete()),
    }),
  };
}

export function bufferTime(ms: number, ...rest: unknown[]): DurableOperator {
  const scheduler = rest.at(-1) instanceof Object ? rest.pop() : undefined;
  const span = durationOf(ms, scheduler);
  const [creationInterval, maxSize] = rest as (number | null | undefined)[];
  if ((creationInterval ?? -1) >= 0)
    throw new Unsupported('cannot be durable with a creation interval', 'slidingWindow');
  return {
    keeps: 'clock',
    create(stage) {
      /** A full buffer starts the period anew. */
      const restartedAt = () => stage.value<number>('restartedAt');
      const flush = (): void => {
        const buffer = [...stage.list()];
        stage.list().clear();
        if (buffer.length > 0) stage.release(buffer);
      };
      return {
        next(value) {
          stage.list().push(copy(value));
          if (stage.list().length >= (maxSize || Infinity)) {
            stage.timers.cancel(stage);
            restartedAt().set(stage.now);
            flush();
          } else if (!stage.timers.has(stage)) {
            awaitTick(stage, restartedAt().get() ?? stage.timers.startedAt(), span);
          }
        },
        onTimer: flush,
        end: () => endNow(stage, flush),
      };
    },
  };
}

export function delay(until: number | Date, scheduler?: unknown): DurableOperator {
  const ms = durationOf(+until, scheduler);
  return {
    keeps: 'timers',
    create(stage) {
      const queue = () => stage.list<{ due: number; setAt: number; value: unknown }>();
      return {
        next(value) {
          const { now } = stage;
          const due = until instanceof Date ? Math.max(ms, now + 1) : now + ms;
          queue().push({ due, setAt: now, value: copy(value) });
          if (queue().length === 1) stage.timers.set(stage, due);
        },
        onTimer() {
          while ((queue().first()?.due ?? Infinity) <= stage.now) stage.release(queue().shift()!.value);
          const next = queue().first();
          if (next) stage.timers.set(stage, next.due, next.setAt);
          else endIfAsked(stage);
        },
        end: () => endAfter(stage, queue().length > 0),
      };
    },
  };
}
