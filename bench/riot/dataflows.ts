import { setTimeout as sleep } from 'node:timers/promises';
import type { Cell } from '../support/table.js';
import type { Measured } from '../support/load/index.js';
import type { Section } from '../support/report.js';
import { freshetSubject, underLoad } from '../support/subject.js';

const IN_FLIGHT = 1_000;
/** Enough rows to fill the windows of STATS, and to give PRED its first models. */
const WARM_UP = { rate: 2_500, ms: 4_000 };

export interface Settings {
  file: string | undefined;
  rate: number;
  ms: number;
}

function rowOf(name: string, steady: Measured, peak: number): Cell[] {
  const { p50, p99, jitter, cpuShare, memoryMb, rate } = steady;
  const figures = [p50, p99, 100 * jitter, rate, cpuShare, memoryMb, peak];
  return [name.toUpperCase(), ...figures.map((figure) => (Number.isFinite(figure) ? figure : undefined))];
}

function streaming(job: 'etl' | 'stats' | 'pred', { file, rate, ms }: Settings): Promise<Cell[]> {
  return underLoad(freshetSubject(job), { job, file }, async (load) => {
    const phases = [
      await load(WARM_UP),
      await load({ rate, ms }),
      await load({ inFlight: IN_FLIGHT, ms: ms / 2 }),
    ];
    const [, steady, peak] = phases as [Measured, Measured, Measured];
    if (steady.results === 0) throw new Error(`${job} gave no results for these rows`);
    if (phases.some(({ faults }) => faults > 0)) throw new Error(`${job} gave wrong results, or too few`);
    return rowOf(job, steady, peak.rate);
  });
}

/** TRAIN's results follow a timer and not an input, so its latency and rate are the ones that Freshet reports. */
function training({ file, rate, ms }: Settings): Promise<Cell[]> {
  const start = freshetSubject('train', [], { env: { FRESHET_TRAIN_SECONDS: '1' } });
  return underLoad(start, { job: 'train', file }, async (load, { run }) => {
    await load(WARM_UP);
    const [steady, { tasks }] = await Promise.all([
      load({ rate, ms }),
      sleep(0.8 * ms).then(() => run.status()),
    ]);
    const stored = tasks.find(({ operator }) => operator === 'table')!.outputRate;
    const isModels = ({ id }: { id: string }): boolean => id === 'models';
    const { sinks } = await run.until((status) => status.sinks.find(isModels)?.latency.count, 20_000);
    const { p50, p99 } = sinks.find(isModels)!.latency;
    return rowOf('train', { ...steady, rate: stored, p50: p50!, p99: p99! }, NaN);
  });
}

export async function dataflows(settings: Settings): Promise<Section> {
  const rows: Cell[][] = [];
  for (const job of ['etl', 'stats', 'pred'] as const) rows.push(await streaming(job, settings));
  rows.push(await training(settings));
  return {
    title: 'The dataflows',
    method:
      `Three nodes on Mosquitto, offered ${settings.rate} rows/s at QoS 1. Latency is from a row's scheduled send time ` +
      'to each result at an outside client. Jitter is the standard deviation of the output rate over half-seconds, ' +
      `as a share of its mean. CPU and memory are over all four processes. The peak is with ${IN_FLIGHT} rows in ` +
      'flight. TRAIN stores the rows and trains once a second: it reports its own rate, and its latency from a tick to its models.',
    header: ['', 'p50 ms', 'p99 ms', 'jitter %', 'rows/s', '% of a core', 'memory MB', 'peak rows/s'],
    rows,
  };
}
