// What the benchmark's own topologies share: input that is made inside the run, and a step that times it.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { defineSink, defineSource, emitEach } from 'freshet';

export const BURST = 500;

export interface Timing {
  /** Tuples a second, after the warm-up. */
  rate: number;
  /** The longest time that one burst took to follow another. */
  stallMs: number;
  /** After collecting garbage. */
  heapMb: number;
}

export function setting(name: string): number {
  return Number(process.env[`BENCH_${name}`]);
}

/** Logs the number of each burst's first tuple, all at once. Backpressure then sets the pace. */
export function bursts(tuples: number) {
  return defineSource<number>('bursts', {
    open(context) {
      for (let first = 0; first < tuples; first += BURST) void context.accept(first);
    },
  });
}

export function expand<T>(make: (index: number) => T) {
  return emitEach<number, T>((first, emit) => {
    for (let index = first; index < first + BURST; index++) emit(make(index));
  });
}

function liveHeapMb(): number {
  setFlagsFromString('--expose-gc');
  (runInNewContext('gc') as () => void)();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

/** Prints a `Timing` after the last tuple, or an error at the first that `isRight` refuses. */
export function stopwatch<T>(warmUp: number, tuples: number, isRight: (value: T, index: number) => boolean) {
  let [count, start, last, stallMs] = [0, 0, Infinity, 0];
  const print = (outcome: Timing | { error: string }): void =>
    console.log(`timing ${JSON.stringify(outcome)}`);
  return emitEach<T, never>((value) => {
    if (!isRight(value, count)) print({ error: `tuple ${count} is wrong` });
    if (++count % BURST !== 0) return;
    const now = performance.now();
    [stallMs, last] = [Math.max(stallMs, now - last), now];
    if (count <= warmUp) start = now;
    if (count === tuples)
      print({ rate: (1_000 * (tuples - warmUp)) / (now - start), stallMs, heapMb: liveHeapMb() });
  });
}

export const nowhere = defineSink<never>('nowhere', { open: () => ({ write: () => Promise.resolve() }) });
