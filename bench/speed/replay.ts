import { setTimeout as sleep } from 'node:timers/promises';
import { tempDir } from '../../test/support/basics.js';
import { withCleanup } from '../../test/support/cleanup.js';
import { spawnVerb, type VerbProcess } from '../../test/support/cli.js';
import { spawnRun } from '../../test/support/run.js';
import { median, type Section } from '../support/report.js';
import { memoryMbOf } from '../support/usage.js';
import { type Effort, inRounds } from './effort.js';
import { topologyFile } from './self-timed.js';

const SHORT_ROWS = 200_000;
const LONGER = 4;

const rateIn = ({ stderr }: VerbProcess): number => Number(/\brate ([\d.]+)\n/.exec(stderr)?.[1]);

/** The most that a process has had resident, or 0 once it has ended. */
function peakMbOf(pid: number): number {
  try {
    return memoryMbOf(pid, 'VmHWM');
  } catch {
    return 0;
  }
}

/** Has a run take `rows` as fast as it can, and then replays them. */
async function measure(rows: number): Promise<{ live: number; replay: number; memoryMb: number }> {
  const [file, dataDir] = [topologyFile('replayed'), tempDir()];
  const env = { BENCH_TUPLES: String(rows) };
  const run = spawnRun(file, ['--nodes', '1'], { dataDir, env });
  while (!rateIn(run)) await Promise.all([run.ready(), sleep(1_000)]);
  await run.stop();
  const replay = spawnVerb(['replay', file, '--from', '1h', '--data-dir', dataDir], { env });
  let memoryMb = 0;
  const watch = setInterval(() => (memoryMb = Math.max(memoryMb, peakMbOf(replay.pid))), 100);
  const code = await replay.exited;
  clearInterval(watch);
  if (code !== 0 || !rateIn(replay)) throw new Error(`the replay did not read every row: ${replay.stderr}`);
  return { live: rateIn(run), replay: rateIn(replay), memoryMb };
}

export async function replay({ rounds, scale }: Effort): Promise<Section> {
  const sizes = [SHORT_ROWS * scale, SHORT_ROWS * scale * LONGER];
  const samples = await inRounds(rounds, sizes, (rows) => withCleanup(() => measure(rows)));
  const medians = samples.map((side) => ({
    live: median(side.map(({ live }) => live)),
    replay: median(side.map(({ replay }) => replay)),
    memoryMb: median(side.map(({ memoryMb }) => memoryMb)),
  }));
  const [short, long] = [medians[0]!, medians[1]!];
  return {
    title: 'Replay',
    method:
      'Parse → Kalman → windows over 2,000 series. The live run has one node and no broker in its way: its source ' +
      'makes rows as fast as they are logged. `freshet replay` then reads the same rows. One step times both.',
    header: ['Rows', 'Live, rows/s', 'Replay, rows/s', "Replay's peak memory, MB"],
    rows: medians.map(({ live, replay, memoryMb }, i) => [sizes[i]!, live, replay, memoryMb]),
    targets: [
      {
        what: "replay: speed ÷ the live engine's peak",
        figure: long.replay / long.live,
        bound: 'at least',
        limit: 1,
      },
      {
        what: `replay: memory for ${LONGER} times the input`,
        figure: long.memoryMb / short.memoryMb,
        bound: 'at most',
        limit: 1.25,
      },
    ],
    samples,
  };
}
