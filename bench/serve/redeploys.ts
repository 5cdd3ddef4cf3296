import { startServe } from '../../test/support/serve.js';
import { median, type Section } from '../support/report.js';
import { processTreeOf, proportionalMbOf } from '../support/usage.js';
import { deploySite, withReadings } from './sites.js';

const RATE = 200;
const PARTS = 5;

/** Each version holds 1 MB of heap and a timer, so one that is not unloaded shows plainly. */
const ballast = (version: number): string =>
  `const table = new Array(2 ** 17).fill(${version}.5);\nsetInterval(() => table[0]++, 60_000).unref();`;

export async function redeploys(smoke: boolean): Promise<Section> {
  const count = smoke ? PARTS : 100;
  const sites = ['changing', 'steady'];
  const server = await startServe();
  for (const site of sites) await deploySite(server, site);

  const samples: { ms: number; memoryMb: number; each: number[] }[] = [];
  const { sent, results } = await withReadings(server, { sites, rate: RATE }, async () => {
    for (let version = 0; version < count; version++) {
      const start = performance.now();
      await deploySite(server, 'changing', ballast(version));
      const [ms, pids] = [performance.now() - start, processTreeOf(server.pid)];
      samples.push({
        ms,
        memoryMb: proportionalMbOf(pids),
        each: pids.map((pid) => proportionalMbOf([pid])),
      });
    }
  });

  const size = count / PARTS;
  const parts = Array.from({ length: PARTS }, (_, i) => samples.slice(i * size, (i + 1) * size));
  const memory = parts.map((part) => median(part.map(({ memoryMb }) => memoryMb)));
  return {
    title: `${count} redeploys`,
    method:
      `Two topologies share ${RATE} readings a second on the default three nodes, and one is deployed again and ` +
      "again. Each version holds 1 MB and a timer. Memory is the PSS of all the server's processes after a deploy. " +
      'Figures are medians.',
    header: ['deploys', 'ms a deploy', 'memory MB'],
    rows: parts.map((part, i) => [
      `${i * size + 1} to ${(i + 1) * size}`,
      median(part.map(({ ms }) => ms)),
      memory[i]!,
    ]),
    targets: [
      // The first fifth is left out, since the processes are still warming up.
      {
        what: 'redeploys: last fifth ÷ second fifth of memory',
        figure: memory.at(-1)! / memory[1]!,
        bound: 'at most',
        limit: 1.1,
      },
      { what: 'redeploys: results repeated', figure: results - sent, bound: 'at most', limit: 0 },
    ],
    samples,
  };
}
