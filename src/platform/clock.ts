import { performance } from 'node:perf_hooks';

export type Cancel = () => void;

/** The core's only source of time, so that a simulation or a test can replace it. */
export interface Clock {
  /** Milliseconds since the epoch, with a fraction. */
  now(): number;
  /** Milliseconds from an arbitrary start. Setting the system clock does not affect this. */
  monotonic(): number;
  /** A running total of the time that this thread has waited for work. A virtual clock needs none. */
  idleMs?(): number;
  after(ms: number, action: () => void): Cancel;
  /** Runs `action` after the I/O that is ready now has been handled, which is the moment to send a batch. */
  defer(action: () => void): void;
}

/** A gap this large between the precise clock and the wall clock means that the wall clock was set. */
const STEP_MS = 50;
let origin = performance.timeOrigin;

export const systemClock: Clock = {
  now() {
    const elapsed = performance.now();
    const wall = Date.now();
    // Measured again, since the process may have been paused between the two readings.
    if (Math.abs(origin + elapsed - wall) > STEP_MS) origin = Date.now() - performance.now();
    return origin + elapsed;
  },
  monotonic: () => performance.now(),
  idleMs: () => performance.nodeTiming.idleTime,
  after(ms, action) {
    const timer = setTimeout(action, ms);
    return () => clearTimeout(timer);
  },
  defer: (action) => void setImmediate(action),
};

export function every(clock: Clock, ms: number, action: () => void): Cancel {
  const tick = (): void => {
    cancel = clock.after(ms, tick);
    action();
  };
  let cancel = clock.after(ms, tick);
  return () => cancel();
}

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function pause(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const end = (): void => {
      cancel();
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const cancel = clock.after(ms, end);
    signal?.addEventListener('abort', end);
  });
}

/** Settles as `work` does, or fails with `late()` once `ms` have passed. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>, late: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => reject(late()));
    work.finally(cancel).then(resolve, reject);
  });
}

/** Returns a function that defers `action`. Calls made before `action` runs are merged into one. */
export function oncePerTurn(clock: Clock, action: () => void): () => void {
  let scheduled = false;
  const run = (): void => {
    scheduled = false;
    action();
  };
  return () => {
    if (scheduled) return;
    scheduled = true;
    clock.defer(run);
  };
}

/** The wait before attempt number `failures + 1`: it doubles from `firstMs` up to `maxMs`. */
export function backoffMs(failures: number, firstMs = 100, maxMs = 5_000): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1));
}
