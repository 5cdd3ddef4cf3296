// Seeded problems whose capacities bind: a random workflow on a ternary tree, with about two operators to a device.
import type { Edge, Operator, Problem } from '../../src/planner-service/index.js';
import { seededRandom } from '../../src/platform/random.js';
import { between } from './problems.js';

/** Operators and devices. The last two sizes fill about 90% of all capacity, and the others about 30%. */
export const SIZES = [
  [40, 60],
  [60, 100],
  [100, 200],
  [60, 30],
  [100, 50],
] as const;

/** The benchmark's seeds. The planner's constants were chosen on seeds below 100. */
export const HELD_OUT_SEEDS = [101, 102, 103, 104];

/** A problem is drawn again if its loads exceed this share of all capacity, since no plan might fit. */
const FULLEST = 0.95;

/**
 * A tenth of the operators are sources, pinned to outer devices, and the last operator is pinned to the cloud.
 * Each other one reads from one of the six before it, and one in five also from one of the ten before it.
 */
export function generateTight(operatorCount: number, deviceCount: number, seed: number): Problem {
  const random = seededRandom(seed * 1_000_000 + operatorCount * 1_000 + deviceCount);
  const integer = (low: number, high: number): number => low + Math.floor(random() * (high - low + 1));
  const ids = Array.from({ length: deviceCount }, (_, d) => (d === 0 ? 'cloud' : `d${d}`));
  const speeds = ids.map((_, d) => (d === 0 ? 4 : between(random, 0.5, 3)));
  const links = ids
    .slice(1)
    .map((from, d) => ({ from, to: ids[Math.floor(d / 3)]!, latency: between(random, 1, 10) }));

  const sources = Math.ceil(operatorCount / 10);
  const edges: Edge[] = [];
  for (let o = sources; o < operatorCount; o++) {
    const recent = (span: number): number => integer(Math.max(sources, o - span), o - 1);
    const inputs = o < 2 * sources ? [o - sources] : random() < 0.2 ? [recent(6), recent(10)] : [recent(6)];
    for (const input of new Set(inputs)) edges.push({ from: `o${input}`, to: `o${o}` });
  }

  const operator = (o: number): Operator & { load: number } => {
    const id = `o${o}`;
    const pinned = (device: string) => ({ id, load: 1, costs: { [device]: between(random, 0.5, 5) } });
    if (o < sources) return pinned(ids[integer(Math.floor(deviceCount / 3), deviceCount - 1)]!);
    if (o === operatorCount - 1) return pinned('cloud');
    const work = between(random, 1, 10);
    const costs = ids.map((device, d) => [device, (between(random, 0.8, 1.2) * work) / speeds[d]!] as const);
    return { id, load: integer(4, 10), costs: Object.fromEntries(costs) };
  };
  for (;;) {
    const devices = ids.map((id, d) => ({ id, capacity: d === 0 ? integer(30, 40) : integer(10, 16) }));
    const operators = Array.from({ length: operatorCount }, (_, o) => operator(o));
    const load = operators.reduce((sum, { load }) => sum + load, 0);
    const capacity = devices.reduce((sum, { capacity }) => sum + capacity, 0);
    if (load <= FULLEST * capacity) return { devices, links, operators, edges };
  }
}
