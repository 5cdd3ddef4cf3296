// The topology of `runReally`, which passes its settings in the environment.
import { appendFileSync } from 'node:fs';
import { systemClock as clock } from '../../src/platform/clock.js';
import { pipelineOf } from './pipeline.js';
import type { Workload } from './workload.js';

export interface RealSettings {
  workload: Workload;
  seed: number;
  startAt: number;
  /** Gets a line for each result. */
  file: string;
}

const { workload, seed, startAt, file } = JSON.parse(process.env.CHAIN!) as RealSettings;

export default pipelineOf(workload, {
  seed,
  startAt,
  clock,
  compute(ms) {
    for (const end = clock.monotonic() + ms; clock.monotonic() < end;);
  },
  onResult: (result) => appendFileSync(file, `${JSON.stringify(result)}\n`),
});
