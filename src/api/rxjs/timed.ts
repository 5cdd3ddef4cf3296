// The durable forms of the operators that use timers. Their time is the engine's.
import { asyncScheduler, type ThrottleConfig } from 'rxjs';
import type { Durable, Stage } from './stage.js';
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

/** Releases what `hold` kept, and says whether there was anything. */
function releaseHeld(stage: Stage): boolean {
  const held = stage.value<[unknown]>().get();
  if (!held) return false;
  stage.value().delete();
  stage.release(held[0]);
  return true;
}

/** Ends the key's output now, or with `endIfAsked` if values are still to come out. */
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

/** Sets the alarm for the next tick of a period. Ticks with nothing to emit are never scheduled. */
function awaitTick(stage: Stage, start: number, period: number): void {
  const { now, alarms } = stage;
  let due = start + (Math.floor(Math.max(0, now - start) / period) + 1) * period;
  // A value from an alarm that was set before this very moment's tick comes ahead of that tick.
  if (now > start && due - period === now && (alarms.ringing?.setAt ?? now) < now - period) due = now;
  alarms.set(stage, due, due - period);
}

export function debounceTime(ms: number, scheduler?: unknown): Durable {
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
          if (!stage.alarms.has(stage)) stage.alarms.set(stage, stage.now + quiet);
        },
        alarm: () => (due().get()! > stage.now ? stage.alarms.set(stage, due().get()!) : flush()),
        end() {
          stage.alarms.cancel(stage);
          flush();
          stage.end();
        },
      };
    },
  };
}

export function throttleTime(ms: number, scheduler?: unknown, config?: ThrottleConfig): Durable {
  const silence = durationOf(ms, scheduler);
  const { leading = true, trailing = false } = config ?? {};
  return {
    keeps: 'timers',
    create: (stage) => ({
      next(value) {
        const isOpen = !stage.alarms.has(stage);
        if (trailing && !(isOpen && leading)) hold(stage, value);
        if (isOpen) stage.alarms.set(stage, stage.now + silence);
        if (isOpen && leading) stage.emit(value);
      },
      alarm() {
        if (releaseHeld(stage) && !endIfAsked(stage)) stage.alarms.set(stage, stage.now + silence);
      },
      end: () => endAfter(stage, !!stage.value().get()),
    }),
  };
}

export function auditTime(ms: number, scheduler?: unknown): Durable {
  const wait = durationOf(ms, scheduler);
  return {
    keeps: 'timers',
    create: (stage) => ({
      next(value) {
        hold(stage, value);
        if (!stage.alarms.has(stage)) stage.alarms.set(stage, stage.now + wait);
      },
      alarm() {
        releaseHeld(stage);
        endIfAsked(stage);
      },
      end: () => endAfter(stage, stage.alarms.has(stage)),
    }),
  };
}

export function sampleTime(ms: number, scheduler?: unknown): Durable {
  const period = durationOf(ms, scheduler);
  return {
    keeps: 'clock',
    create: (stage) => ({
      next(value) {
        hold(stage, value);
        if (!stage.alarms.has(stage)) awaitTick(stage, stage.alarms.startedAt(), period);
      },
      alarm: () => releaseHeld(stage),
      end() {
        stage.alarms.cancel(stage);
        stage.value().delete();
        stage.end();
      },
    }),
  };
}

export function bufferTime(ms: number, ...rest: unknown[]): Durable {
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
            stage.alarms.cancel(stage);
            restartedAt().set(stage.now);
            flush();
          } else if (!stage.alarms.has(stage)) {
            awaitTick(stage, restartedAt().get() ?? stage.alarms.startedAt(), span);
          }
        },
        alarm: flush,
        end() {
          stage.alarms.cancel(stage);
          flush();
          stage.end();
        },
      };
    },
  };
}

export function delay(until: number | Date, scheduler?: unknown): Durable {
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
          if (queue().length === 1) stage.alarms.set(stage, due);
        },
        alarm() {
          while ((queue().first()?.due ?? Infinity) <= stage.now) stage.release(queue().shift()!.value);
          const next = queue().first();
          if (next) stage.alarms.set(stage, next.due, next.setAt);
          else endIfAsked(stage);
        },
        end: () => endAfter(stage, queue().length > 0),
      };
    },
  };
}
