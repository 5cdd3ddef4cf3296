import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Status } from '../../src/protocol/status.js';
import { tempFile } from '../../test/support/basics.js';
import { NumberedClient } from '../../test/support/numbered.js';
import { spawnRun } from '../../test/support/run.js';
import type { Section } from '../support/report.js';

const RATE = 200;
const CALM_MS = 4_000;
const TIMEOUT_MS = 20_000;

/** The delay from the edge to each node that may run the sink, and the node that then should. */
const START = { near: 10, far: 40 };
const CHANGES = [
  { what: 'a link slows tenfold', delays: { near: 100, far: 40 }, best: 'far' },
  { what: 'a node leaves', delays: { near: 100 }, best: 'near' },
  { what: 'a better node joins', delays: { near: 100, next: 5 }, best: 'next' },
];

const clusterOf = (delays: object) => ({
  nodes: [{ id: 'edge' }, ...Object.keys(delays).map((id) => ({ id, tags: ['cloud'] }))],
  links: Object.entries(delays).map(([to, delayMs]) => ({ from: 'edge', to, delayMs: delayMs as number })),
});

const runsSinkOn = (node: string) => (status: Status) =>
  status.ready && status.tasks.some((task) => task.kind === 'sink' && task.node === node);

export async function afterChanges(): Promise<Section> {
  const file = tempFile('cluster.json', clusterOf(START));
  const run = spawnRun('smooth', ['--cluster', file]);
  await run.until(runsSinkOn('near'));
  const client = await NumberedClient.connect(run.brokerUrl);
  client.start({ rate: RATE });

  const moves = [];
  for (const { what, delays, best } of CHANGES) {
    await sleep(CALM_MS);
    const changedAt = performance.now();
    writeFileSync(file, JSON.stringify(clusterOf(delays)));
    const seconds = await run.until(runsSinkOn(best), TIMEOUT_MS).then(
      () => (performance.now() - changedAt) / 1_000,
      () => Infinity,
    );
    await client.more(RATE / 4);
    moves.push({ what, seconds, gapMs: client.longestGapMs(changedAt) });
  }
  const { missing, wrong } = await client.finish(TIMEOUT_MS);

  return {
    title: 'Following changes',
    method:
      `smooth at ${RATE} readings a second, while its cluster file is edited. The time is from the edit until the ` +
      `sink runs on the best node. An outside client checked all ${client.sent} results, and saw ${client.repeats} repeats.`,
    header: ['Change', 'Moved after, s', 'Longest gap in results, ms'],
    rows: moves.map(({ what, seconds, gapMs }) => [what, seconds, gapMs]),
    targets: [
      ...moves.map(({ what, seconds }) => ({
        what: `seconds to move when ${what}`,
        figure: seconds,
        bound: 'at most' as const,
        limit: 10,
      })),
      { what: 'readings lost or wrong', figure: missing + wrong, bound: 'at most', limit: 0 },
    ],
  };
}
