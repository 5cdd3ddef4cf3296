// Sends at fixed times, whatever becomes of earlier messages. It blocks its thread, so run it on a thread of its own.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pause, systemClock } from '../../platform/clock.js';

/** A timer may fire a millisecond late, so the thread sleeps through the end of a wait, which is exact. */
const EXACT_WAIT_MS = 2;
/** A sender that is behind still sends this often, and reads its socket. */
const BATCH_MS = 2;

const sleepCell = new Int32Array(new SharedArrayBuffer(4));

export interface Schedule {
  start: number;
  /** Messages a second. */
  rate: number;
  count: number;
}

/** Messages that fall in the same millisecond are due together. */
export const dueTime = ({ start, rate }: Schedule, index: number): number =>
  start + Math.floor((1_000 * index) / rate);

export const countDueBy = ({ start, rate, count }: Schedule, time: number): number =>
  Math.max(0, Math.min(count, Math.ceil((Math.floor(time - start + 1) * rate) / 1_000)));

export interface Sender<T> {
  /** The clock that the schedule is on. */
  now(): number;
  make(index: number): T | Promise<T>;
  send(batch: T[]): void | Promise<void>;
}

/** Ends when all is sent, or when `signal` aborts. */
export async function keepSchedule<T>(schedule: Schedule, sender: Sender<T>, signal?: AbortSignal) {
  for (let next = 0; next < schedule.count && !signal?.aborted; await nextTurn()) {
    const due = dueTime(schedule, next);
    const batch: T[] = [await sender.make(next++)];
    const timerMs = due - sender.now() - EXACT_WAIT_MS;
    if (timerMs >= 1) await pause(systemClock, timerMs, signal);
    if (signal?.aborted) return;
    Atomics.wait(sleepCell, 0, 0, due - sender.now());
    const time = sender.now();
    while (next < countDueBy(schedule, time) && sender.now() < time + BATCH_MS)
      batch.push(await sender.make(next++));
    await sender.send(batch);
  }
}
