// A chain of steps with given costs and sizes, which runs alike on the virtual clock and in real processes.
import { defineOperator, defineSink, defineSource, topology, type Topology } from 'freshet';
import { filter, map, pipe } from 'rxjs';
import type { Clock } from '../../src/platform/clock.js';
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

/** In ms of the clock: when a reading was due at the source, when it was logged, and when its result was written. */
export type Result = Record<'dueAt' | 'loggedAt' | 'doneAt', number>;

export interface Surroundings {
  seed: number;
  /** When the first phase begins. */
  startAt: number;
  clock: Clock;
  compute(ms: number): void;
  onResult(result: Result): void;
}

type Reading = Omit<Result, 'doneAt'> & { padding: Uint8Array };

const resized = (reading: Reading, bytes: number): Reading => ({
  ...reading,
  padding: new Uint8Array(bytes),
});

export const stepName = (index: number): string => `step${index + 1}`;

export function pipelineOf(workload: Workload, surroundings: Surroundings): Topology {
  const { arrivals, inputBytes, steps, sinkOn, phases } = workload;
  const { seed, startAt, clock } = surroundings;
  const exponential = (random: () => number): number => -Math.log(1 - random());
  const rateAt = (at: number): number => {
    let end = startAt;
    return (phases.find(({ ms }) => at < (end += ms)) ?? phases.at(-1)!).rate;
  };

  const readings = defineSource<Reading>('readings', {
    open(context) {
      const random = seededRandom(seed);
      let dueAt = clock.now();
      const emitDue = (): void => {
        if (context.signal.aborted) return;
        while (dueAt <= clock.now()) {
          void context.accept({ dueAt, loggedAt: clock.now(), padding: new Uint8Array() });
          dueAt += (1_000 / rateAt(dueAt)) * (arrivals === 'random' ? exponential(random) : 1);
        }
        clock.after(Math.max(0.01, dueAt - clock.now()), emitDue);
      };
      emitDue();
    },
  });

  const operatorOf = ({ kind, concurrency, ms, varies, keeps, outputBytes }: StepSpec, index: number) => {
    const random = seededRandom(1_000 * seed + index);
    const nextMs = (): number => ms * (varies ? exponential(random) : 1);
    const computed = (reading: Reading): Reading => {
      surroundings.compute(nextMs());
      return resized(reading, outputBytes);
    };
    const awaited = (reading: Reading) =>
      new Promise<Reading>((resolve) => clock.after(nextMs(), () => resolve(resized(reading, outputBytes))));
    return defineOperator<Reading, Reading>(kind, {
      implementations: {
        [kind]: (context) =>
          pipe(
            kind === 'wait' ? context.async(awaited, { concurrency }) : map(computed),
            filter(() => random() < keeps),
          ),
      },
    });
  };

  const results = defineSink<Reading>('results', {
    open: () => ({
      write(batch) {
        for (const { value } of batch)
          surroundings.onResult({ dueAt: value.dueAt, loggedAt: value.loggedAt, doneAt: clock.now() });
        return Promise.resolve();
      },
    }),
  });

  return topology('chain', (t) =>
    steps
      .reduce(
        (stream, step, index) => stream.pipe(stepName(index), operatorOf(step, index), { parallelism: 1 }),
        // A reading gets its size after the log, since the simulated disk is slow with large files.
        t.source('readings', readings, { on: 'edge' }).pipe(
          'capture',
          map((reading) => resized(reading, inputBytes)),
          { on: 'edge' },
        ),
      )
      .sink('results', results, { on: sinkOn }),
  );
}
