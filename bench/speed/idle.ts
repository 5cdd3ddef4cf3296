import { setTimeout as sleep } from 'node:timers/promises';
import { startRun } from '../../test/support/run.js';
import type { Section } from '../support/report.js';
import { watchUsage } from '../support/usage.js';
import type { Effort } from './effort.js';

/** V8 tidies its heap in the first half minute after a start, which is no part of idling. */
const SETTLE_MS = 40_000;

export async function idle({ scale }: Effort): Promise<Section> {
  const start = performance.now();
  const run = await startRun('stats');
  const readySeconds = (performance.now() - start) / 1_000;
  await sleep(SETTLE_MS * scale);
  const used = watchUsage(await run.pids());
  await sleep(20_000 * scale);
  const { cpuShare, memoryMb } = used();
  return {
    title: 'Starting and idling',
    method:
      '`freshet run stats` with an empty data folder, three nodes, the embedded broker and no input. ' +
      'CPU and memory are over all four processes, from 40 to 60 s after the start.',
    header: ['ready after s', 'idle % of a core', 'memory MB'],
    rows: [[readySeconds, cpuShare, memoryMb]],
    targets: [
      { what: 'idle cluster: % of a core', figure: cpuShare, bound: 'under', limit: 2 },
      { what: 'stats: seconds until ready', figure: readySeconds, bound: 'at most', limit: 5 },
    ],
  };
}
