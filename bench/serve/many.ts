import { setTimeout as sleep } from 'node:timers/promises';
import { startServe } from '../../test/support/serve.js';
import type { Section } from '../support/report.js';
import { processTreeOf, proportionalMbOf, watchUsage } from '../support/usage.js';
import { deploySite, withReadings } from './sites.js';

const RATE = 200;

export async function manyTopologies(smoke: boolean): Promise<Section> {
  const [count, phaseMs] = smoke ? [3, 1_000] : [50, 20_000];
  const sites = Array.from({ length: count }, (_, i) => `site${i}`);
  const server = await startServe();
  for (const site of sites) await deploySite(server, site);

  const pids = processTreeOf(server.pid);
  async function phase() {
    const used = watchUsage(pids);
    await sleep(phaseMs);
    return {
      cpuShare: used().cpuShare,
      memoryMb: proportionalMbOf(pids),
      each: pids.map((pid) => proportionalMbOf([pid])),
    };
  }
  const { value: busy } = await withReadings(server, { sites, rate: RATE }, phase);
  // V8 tidies its heap for a while after work, which is no part of idling.
  await sleep(phaseMs);
  const idle = await phase();
  return {
    title: `${count} small topologies`,
    method:
      'A server with the default three nodes and the embedded broker. Each topology parses, filters and smooths the ' +
      `readings of ten sensors. Memory is the PSS of all the server's processes, at the end of ${phaseMs / 1_000} s.`,
    header: ['readings/s in all', '% of a core', 'memory MB'],
    rows: [
      [RATE, busy.cpuShare, busy.memoryMb],
      [0, idle.cpuShare, idle.memoryMb],
    ],
    targets: [
      {
        what: `${count} topologies: MB`,
        figure: Math.max(busy.memoryMb, idle.memoryMb),
        bound: 'under',
        limit: 500,
      },
    ],
    samples: { busy, idle },
  };
}
