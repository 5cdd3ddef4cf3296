// `npm run bench -- soak`: `stats` on sensor ids that never repeat, to see memory level off while state grows on disk.
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { integerIn, numberIn } from '../../src/cli/flags.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { LONG_QUEUE, startMosquitto } from '../../test/support/mosquitto.js';
import { type RunProcess, startRun, takenIn } from '../../test/support/run.js';
import type { Chart } from '../../src/tools/chart.js';
import { meanOf } from '../support/table.js';
import { Report, type Section, type Target } from '../support/report.js';
import { sendFromNewSensors } from './new-sensors.js';
import { type Sample, sampleOf } from './sample.js';

const SAMPLES = 100;
/** Level: the last fifth of the run is no more than this above the fifth before it. */
const LEVEL_PERCENT = 5;
const MAX_MEMORY_MB = 500;

const flags = new Command('soak')
  .option('--minutes <n>', 'how long it runs', numberIn(0.1, 10_000), 10)
  .option('--rate <n>', 'rows a second, each from a new sensor', integerIn(1), 2_000)
  .option('--out <dir>', 'where the report and its charts go', 'bench/results/soak')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{ minutes: number; rate: number; out: string }>();

type Measures = Record<string, (sample: Sample) => number>;

const MEMORY: Measures = { Memory: ({ memoryMb }) => memoryMb };
const DISK: Measures = {
  Logs: ({ logsMb }) => logsMb,
  Checkpoints: ({ checkpointsMb }) => checkpointsMb,
  'Archives (output)': ({ archivesMb }) => archivesMb,
};

async function watch(run: RunProcess): Promise<Sample[]> {
  const samples: Sample[] = [];
  const start = performance.now();
  for (let index = 1; index <= SAMPLES; index++) {
    const minute = (flags.minutes * index) / SAMPLES;
    await sleep(Math.max(0, start + 60_000 * minute - performance.now()));
    const sample = await sampleOf(run, minute);
    samples.push(sample);
    if (index % 10 === 0) console.error(`${index}%: ${Math.round(sample.memoryMb)} MB of memory`);
  }
  return samples;
}

async function soak(): Promise<{ samples: Sample[]; sent: number }> {
  const broker = await startMosquitto({ config: LONG_QUEUE });
  const run = await startRun('stats', ['--broker', broker.url]);
  const over = new AbortController();
  const [samples, sent] = await Promise.all([
    watch(run).finally(() => over.abort()),
    sendFromNewSensors(broker.url, flags.rate, over.signal),
  ]);
  return { samples, sent };
}

function use(samples: Sample[], sent: number): Section {
  const size = SAMPLES / 5;
  const fifths = Array.from({ length: 5 }, (_, index) => samples.slice(index * size, (index + 1) * size));
  const means = (of: Measures[string]): number[] => fifths.map((fifth) => meanOf(fifth.map(of)).y);
  const chart = (title: string, measures: Measures): Chart => ({
    kind: 'line',
    title,
    xLabel: 'Minutes',
    yLabel: 'MB',
    x: samples.map(({ minute }) => minute),
    series: Object.entries(measures).map(([name, of]) => ({ name, values: samples.map(of) })),
  });
  const level = (what: string, of: Measures[string]): Target => {
    const [before, last] = means(of).slice(-2);
    const figure = 100 * (last! / before! - 1);
    return {
      what: `Growth of ${what} in the last fifth (%)`,
      figure,
      bound: 'at most',
      limit: LEVEL_PERCENT,
    };
  };
  const { status } = samples.at(-1)!;
  const backlog = status.logs.reduce((sum, log) => sum + log.backlog, 0);
  const [rows, taken, unread] = [sent, takenIn(status), backlog].map((count) =>
    count.toLocaleString('en-US'),
  );
  return {
    title: 'Memory and disk',
    method:
      `\`stats\` was sent ${rows} rows, each from a new sensor. Its last status had ${taken} taken in and ${unread} unread. ` +
      'Memory is the anonymous memory of the run and its nodes together.',
    header: ['Mean MB', ...fifths.map((fifth) => `To minute ${+fifth.at(-1)!.minute.toFixed(2)}`), 'Peak'],
    rows: Object.entries({ ...MEMORY, ...DISK }).map(([name, of]) => [
      name,
      ...means(of),
      Math.max(...samples.map(of)),
    ]),
    charts: { memory: chart('Memory', MEMORY), disk: chart('Disk', DISK) },
    targets: [
      level('memory', ({ memoryMb }) => memoryMb),
      {
        what: 'Peak memory (MB)',
        figure: Math.max(...samples.map(({ memoryMb }) => memoryMb)),
        bound: 'at most',
        limit: MAX_MEMORY_MB,
      },
    ],
    samples: { sizes: samples.map((sample) => ({ ...sample, status: undefined })), events: status.events },
  };
}

function state(samples: Sample[]): Section {
  const { tasks } = samples.at(-1)!.status;
  return {
    title: 'State',
    method: 'The keys that each task holds at the end.',
    header: ['Task', 'Keys', 'Forgotten'],
    rows: tasks.filter(({ keys }) => keys > 0).map(({ id, keys, expired }) => [id, keys, expired]),
  };
}

const report = new Report(`Soak, for ${flags.minutes} minutes`, flags.out);
const { samples, sent } = await withCleanup(soak);
report.add(use(samples, sent));
report.add(state(samples));
report.finish();
