// What a scenario asks of a cluster. A seed fixes when each reading is due and what it costs at each step, wherever
// and whenever that step runs, so that all contenders get the same work.
import { seededRandom } from '../../src/platform/random.js';

export interface StepSpec {
  /** A step keeps the main thread busy, or waits for an answer with `concurrency` calls in flight. */
  kind: 'compute' | 'wait';
  concurrency?: number;
  ms: number;
  /** The time is exponential, and not constant. */
  varies: boolean;
  /** The share of its inputs that the step passes on. */
  keeps: number;
  outputBytes: number;
}

export interface Workload {
  arrivals: 'paced' | 'random';
  inputBytes: number;
  steps: StepSpec[];
  sinkOn: string;
  /** The last phase goes on after its time. */
  phases: { ms: number; rate: number }[];
}

const exponential = (uniform: number): number => -Math.log(1 - uniform);

/** Returns a function that gives the time until the next reading, for one that is due `atMs` into the first phase. */
export function gapsOf({ arrivals, phases }: Workload, seed: number): (atMs: number) => number {
  const random = seededRandom(seed);
  return (atMs) => {
    let end = 0;
    const { rate } = phases.find(({ ms }) => atMs < (end += ms)) ?? phases.at(-1)!;
    return (1_000 / rate) * (arrivals === 'random' ? exponential(random()) : 1);
  };
}

/** Returns a function that gives a step's time for the nth reading, and whether it passes the reading on. */
export function callsOf({ steps }: Workload, index: number, seed: number) {
  const { ms, varies, keeps } = steps[index]!;
  const random = seededRandom(1_000 * seed + index);
  const calls: { ms: number; isKept: boolean }[] = [];
  return (n: number) => {
    while (calls.length <= n)
      calls.push({ ms: ms * (varies ? exponential(random()) : 1), isKept: random() < keeps });
    return calls[n]!;
  };
}
