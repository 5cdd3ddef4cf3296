// A chain of steps with given costs and sizes, which runs alike on the virtual clock and in real processes.
import { defineOperator, defineSink, defineSource, topology, type Topology } from 'freshet';
import { filter, map, pipe } from 'rxjs';
import type { Clock } from '../../src/platform/clock.js';
import { callsOf, gapsOf, type StepSpec, type Workload } from './workload.js';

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

type Reading = Omit<Result, 'doneAt'> & { n: number; padding: Uint8Array };

const resized = (reading: Reading, bytes: number): Reading => ({
  ...reading,
  padding: new Uint8Array(bytes),
});

export const stepName = (index: number): string => `step${index + 1}`;

export function pipelineOf(workload: Workload, surroundings: Surroundings): Topology {
  const { inputBytes, steps, sinkOn } = workload;
  const { seed, startAt, clock } = surroundings;

  const readings = defineSource<Reading>('readings', {
    open(context) {
      const gapAfter = gapsOf(workload, seed);
      let [n, dueAt] = [0, clock.now()];
      const emitDue = (): void => {
        if (context.signal.aborted) return;
        while (dueAt <= clock.now()) {
          void context.accept({ n: n++, dueAt, loggedAt: clock.now(), padding: new Uint8Array() });
          dueAt += gapAfter(dueAt - startAt);
        }
        clock.after(Math.max(0.01, dueAt - clock.now()), emitDue);
      };
      emitDue();
    },
  });

  const operatorOf = ({ kind, concurrency, outputBytes }: StepSpec, index: number) => {
    const callFor = callsOf(workload, index, seed);
    const computed = (reading: Reading): Reading => {
      surroundings.compute(callFor(reading.n).ms);
      return resized(reading, outputBytes);
    };
    const awaited = (reading: Reading) =>
      new Promise<Reading>((resolve) =>
        clock.after(callFor(reading.n).ms, () => resolve(resized(reading, outputBytes))),
      );
    return defineOperator<Reading, Reading>(kind, {
      implementations: {
        [kind]: (context) =>
          pipe(
            kind === 'wait' ? context.async(awaited, { concurrency }) : map(computed),
            filter(({ n }) => callFor(n).isKept),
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
