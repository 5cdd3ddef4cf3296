// `npm run bench -- vibration`: what the vibration example costs on its 16 simulated channels.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import type { Status } from '../../src/protocol/status.js';
import { ROOT } from '../../test/support/basics.js';
import { Report } from '../support/report.js';
import { type FreshetSubject, freshetSubject, withSubject } from '../support/subject.js';
import { watchUsage } from '../support/usage.js';

const EXAMPLE = join(ROOT, 'examples/vibration/topology.ts');
/** 16 channels of 2,048 samples at 2 kHz. */
const BLOCKS_A_SECOND = (16 * 2_000) / 2_048;

const { smoke, out } = new Command('vibration')
  .option('--smoke', 'a brief pass, which shows only that the benchmark works')
  .option('--out <dir>', 'where the report goes', 'bench/results/vibration')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{ smoke?: true; out: string }>();
const ms = smoke ? 3_000 : 30_000;

const features = ({ sinks }: Status) => sinks.find(({ id }) => id === 'features')!.latency;

async function measure({ run, pids }: FreshetSubject) {
  const before = await run.until((status) => features(status).count > 0);
  const used = watchUsage(pids);
  await sleep(ms);
  const [{ cpuShare, memoryMb }, after] = [used(), await run.status()];
  const { count, p50, p99 } = features(after);
  const rate = (1_000 * (count - features(before).count)) / (after.time - before.time);
  return { rate, p50: p50!, p99: p99!, cpuShare, memoryMb };
}

const report = new Report('Vibration', out);
const figures = await withSubject(freshetSubject(EXAMPLE, ['--simulate']), measure);
report.add({
  title: '16 channels at 2 kHz',
  method:
    'The example across three nodes, on Mosquitto. CPU and memory are over all four processes, the simulator ' +
    'included. Features pass a buffer, so their latency includes the wait for a checkpoint.',
  header: ['blocks/s', 'p50 ms', 'p99 ms', '% of a core', 'memory MB'],
  rows: [Object.values(figures)],
  targets: [
    {
      what: 'blocks handled ÷ blocks made',
      figure: figures.rate / BLOCKS_A_SECOND,
      bound: 'at least',
      limit: 0.95,
    },
    { what: '% of a core', figure: figures.cpuShare, bound: 'under', limit: 50 },
  ],
});
report.finish();
