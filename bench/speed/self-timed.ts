import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT } from '../../test/support/basics.js';
import { freshetSubject, withSubject } from '../support/subject.js';
import { BURST, type Timing } from './topologies/probe.js';

const TIMEOUT_MS = 120_000;

export const topologyFile = (name: string): string => join(ROOT, `bench/speed/topologies/${name}.ts`);

export interface Sizes {
  warmUp: number;
  measured: number;
  series?: number;
  period?: number;
}

/** Runs a topology that makes its own input, until it has printed its timing. */
export function selfTimed(
  name: string,
  args: string[],
  sizes: Sizes,
  broker: string[],
  checkout?: string,
): Promise<Timing> {
  const whole = (tuples: number): string => String(BURST * Math.ceil(tuples / BURST));
  const env = {
    BENCH_WARM_UP: whole(sizes.warmUp),
    BENCH_TUPLES: whole(sizes.warmUp + sizes.measured),
    BENCH_SERIES: String(sizes.series),
    BENCH_PERIOD: String(sizes.period),
  };
  return withSubject(
    freshetSubject(topologyFile(name), args, { env, checkout }),
    async ({ run }) => {
      for (const deadline = performance.now() + TIMEOUT_MS; performance.now() < deadline; await sleep(50)) {
        const printed = /^timing (.*)\n/m.exec(run.stdout)?.[1];
        if (!printed) continue;
        const outcome = JSON.parse(printed) as Timing | { error: string };
        if ('error' in outcome) throw new Error(`${name}: ${outcome.error}`);
        return outcome;
      }
      throw new Error(`${name} did not finish: ${run.stderr}`);
    },
    broker,
  );
}
