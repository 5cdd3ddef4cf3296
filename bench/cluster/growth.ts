// How deploying, re-planning and control traffic grow with the number of nodes.
import { setTimeout as sleep } from 'node:timers/promises';
import { simulateScale } from '../../simulation/scale.js';
import type { Status } from '../../src/protocol/status.js';
import { tempDir } from '../../test/support/basics.js';
import type { VerbProcess } from '../../test/support/cli.js';
import { remote } from '../../test/support/cluster.js';
import { startCluster, type Table } from './common.js';

/** The quick first heartbeats are over by then. */
const SETTLE_MS = 2_000;
const STEADY_MS = 5_000;

const controlBytes = ({ links }: Status): number =>
  links.reduce((sum, { from, to, bytes }) => sum + ([from, to].includes('coordinator') ? bytes : 0), 0);

export async function realGrowth(sizes: number[]): Promise<Table> {
  const { cluster } = await startCluster();
  const gateways: VerbProcess[] = [];
  const startGateway = (index: number): VerbProcess => cluster.node(`g${index}`, ['--tags', 'gateway']);
  const server = cluster.node('server');
  const dataDir = tempDir();
  const rows: Table['rows'] = [];
  for (const size of sizes) {
    while (gateways.length < size - 1) gateways.push(startGateway(gateways.length));
    while ([server, ...gateways].some(({ stderr }) => stderr === '')) await sleep(100);
    await sleep(SETTLE_MS);

    const names = ['server', ...gateways.map((_, index) => `g${index}`)];
    const run = cluster.run('bench/cluster/fleet.ts', remote(...names), ['--fresh'], { dataDir });
    const ready = await run.ready();
    await sleep(SETTLE_MS);
    const before = await run.status();
    await sleep(STEADY_MS);
    const after = await run.status();
    const perSecond = (1_000 * (controlBytes(after) - controlBytes(before))) / (after.time - before.time);

    const left = gateways.pop()!.stop();
    const { epoch } = after.regions[0]!;
    const replanned = await run.until(({ regions }) =>
      regions.some((region) => region.epoch > epoch && region.state === 'running'),
    );
    const lostAt = replanned.events.findLast(({ message }) => message.includes('is down'))!.time;
    await Promise.all([left, run.stop()]);
    rows.push([size, ready.time - ready.startedAt, replanned.time - lostAt, perSecond, perSecond / size]);
  }
  return {
    title: 'Real nodes, all on this machine',
    header: ['Nodes', 'Deploy, ms', 'Re-plan, ms', 'Control, B/s', 'For each node'],
    rows,
  };
}

export async function simulatedGrowth(sizes: number[]): Promise<Table> {
  const rows: Table['rows'] = [];
  for (const size of sizes) {
    const { deploy, steady, replan } = await simulateScale(size);
    const perSecond = (1_000 * steady.controlBytes) / steady.virtualMs;
    const costs = [deploy, replan].flatMap((phase) => [
      phase.virtualMs,
      phase.coordinatorCpuMs,
      phase.controlBytes / size,
    ]);
    rows.push([size, ...costs, perSecond, perSecond / size]);
  }
  const costsOf = (phase: string): string[] => [`${phase}, virtual ms`, 'Coordinator CPU, ms', 'B a node'];
  return {
    title: 'Simulated nodes',
    header: ['Nodes', ...costsOf('Deploy'), ...costsOf('Re-plan'), 'Control, B/s', 'For each node'],
    rows,
  };
}
