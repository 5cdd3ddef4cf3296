import { setTimeout as sleep } from 'node:timers/promises';
import { tempDir } from '../../test/support/basics.js';
import { startMosquitto } from '../../test/support/mosquitto.js';
import { type RunProcess, spawnRun } from '../../test/support/run.js';
import type { Section } from '../support/report.js';
import { memoryMbOf } from '../support/usage.js';
import type { Effort } from './effort.js';
import { topologyFile } from './self-timed.js';

const TIMEOUT_MS = 900_000;
const POLL_MS = 50;

interface Progress {
  reached: number;
  checked: number;
  wrong: number;
}

export async function recovery({ scale, broker }: Effort): Promise<Section> {
  const count = 5_000_000 * scale;
  // The run is killed once every series has state, and then every series reports again.
  const [killAt, tuples] = [1.1 * count, 2.1 * count].map(Math.round) as [number, number];
  const env = { BENCH_SERIES: String(count), BENCH_TUPLES: String(tuples) };
  let peakMb = 0;

  async function watch(run: RunProcess, goal: number): Promise<Progress> {
    for (
      const deadline = performance.now() + TIMEOUT_MS;
      performance.now() < deadline;
      await sleep(POLL_MS)
    ) {
      peakMb = Math.max(peakMb, memoryMbOf(run.pid, 'RssAnon'));
      const last = [...run.stdout.matchAll(/^progress (.*)\n/gm)].at(-1)?.[1];
      const progress = last === undefined ? undefined : (JSON.parse(last) as Progress);
      if (progress && progress.reached >= goal) return progress;
    }
    throw new Error(`it did not reach tuple ${goal}: ${run.stderr}`);
  }

  const [{ url }, dataDir] = [await startMosquitto({ config: broker }), tempDir()];
  const start = (): RunProcess =>
    spawnRun(topologyFile('recovering'), ['--broker', url, '--nodes', '1'], { dataDir, env });
  const first = start();
  const before = await watch(first, killAt);
  await first.kill();
  const killedAt = performance.now();
  const second = start();
  await watch(second, 0);
  const resumeS = (performance.now() - killedAt) / 1_000;
  const after = await watch(second, tuples);
  const [checked, wrong] = [after.checked, before.wrong + after.wrong];
  return {
    title: 'State larger than memory',
    method:
      'Parse → Kalman in one process at full speed, killed with SIGKILL once every series has state. Every ' +
      'result is checked. Memory is the highest RssAnon of the process, which is also the coordinator.',
    header: ['series', 'anonymous MB', 's to the first result', 'checked since', 'wrong'],
    rows: [[count, peakMb, resumeS, checked, wrong]],
    targets: [
      { what: `recovery: anonymous MB at ${count} series`, figure: peakMb, bound: 'at most', limit: 300 },
      { what: 'recovery: s from the kill to a result', figure: resumeS, bound: 'at most', limit: 10 },
      {
        what: 'recovery: results checked since ÷ series',
        figure: checked / count,
        bound: 'at least',
        limit: 1,
      },
      { what: 'recovery: wrong results', figure: wrong, bound: 'at most', limit: 0 },
    ],
  };
}
