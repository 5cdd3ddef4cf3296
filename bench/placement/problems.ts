// Seeded placement problems: workflows shaped like RIoTBench's, on the kinds of network in the DAG* paper.
import type { Change, Link, Problem } from '../../src/planner-service/index.js';
import { seededRandom, type Random } from '../../src/platform/random.js';

/** Each is a list of chains. The first operator is the source, and the last is the sink. */
export const WORKFLOWS = {
  etl: [
    'source parse range bloom interpolate join annotate insert',
    'annotate format publish sink',
    'insert sink',
  ],
  stats: [
    'source parse kalman regress gather',
    'parse average gather',
    'parse distinct gather plot zip upload sink',
  ],
  train: ['source read regress write', 'read annotate tree write publish sink'],
  pred: ['source parse classify publish', 'parse regress error', 'parse average error publish sink'],
};

export type Workflow = keyof typeof WORKFLOWS;
export type Shape = 'tree' | 'star' | 'routed' | 'uniform';

/** Operators that use a store, and so run in the cloud. */
const IN_CLOUD = ['insert', 'upload', 'read', 'write', 'sink'];
const BLOCKING = ['join', 'gather', 'average', 'distinct', 'regress', 'tree', 'zip', 'error'];

export const between = (random: Random, low: number, high: number): number =>
  Math.round((low + random() * (high - low)) * 100) / 100;

function network(shape: Shape, devices: string[], random: Random): { routers: string[]; links: Link[] } {
  const link = (from: string, to: string): Link => ({ from, to, latency: between(random, 1, 10) });
  const tree = (ids: string[]): Link[] => ids.slice(1).map((id, index) => link(id, ids[index >> 1]!));
  const [cloud, ...others] = devices as [string, ...string[]];
  if (shape === 'tree') return { routers: [], links: tree(devices) };
  if (shape === 'star') return { routers: [], links: others.map((id) => link(id, cloud)) };
  if (shape === 'uniform') {
    return {
      routers: [],
      links: devices.flatMap((a, index) => devices.slice(0, index).map((b) => link(a, b))),
    };
  }
  const routers = Array.from({ length: Math.ceil(devices.length / 4) }, (_, index) => `router${index}`);
  return {
    routers,
    links: [...tree(routers), ...devices.map((id, index) => link(id, routers[index >> 2]!))],
  };
}

/**
 * The source is on the last device. Each device has a speed, which is high in the cloud, and an operator's
 * cost is its work over that speed, give or take half. In a `uniform` problem every pair of devices is
 * linked and every cost is drawn from one range, so that no device stands out.
 */
export function generate(workflow: Workflow, shape: Shape, size: number, seed: number): Problem {
  const random = seededRandom(seed);
  const devices = Array.from({ length: size }, (_, index) => (index === 0 ? 'cloud' : `device${index}`));
  const speeds = new Map(devices.map((id) => [id, id === 'cloud' ? 4 : between(random, 0.5, 3)]));
  const { routers, links } = network(shape, devices, random);
  const chains = WORKFLOWS[workflow].map((chain) => chain.split(' '));

  const operators = [...new Set(chains.flat())].map((id) => {
    const work = between(random, 1, 10);
    const costOn = (device: string): number =>
      shape === 'uniform' ? between(random, 1, 10) : between(random, 0.5, 1.5) * (work / speeds.get(device)!);
    const hosts = id === 'source' ? devices.slice(-1) : IN_CLOUD.includes(id) ? ['cloud'] : devices;
    return {
      id,
      blocking: BLOCKING.includes(id),
      costs: Object.fromEntries(hosts.map((d) => [d, costOn(d)])),
    };
  });
  const edges = chains.flatMap((chain) => chain.slice(1).map((to, index) => ({ from: chain[index]!, to })));
  return { devices: [...devices, ...routers].map((id) => ({ id })), links, operators, edges };
}

/** Series of changes that suit any problem: tenfold costs, leaves that split nothing, and joins. */
export function changesFor(problem: Problem, seed: number): Record<'costs' | 'leaves' | 'joins', Change[]> {
  const random = seededRandom(seed);
  const pick = <T>(items: T[]): T => items[Math.floor(random() * items.length)]!;
  const costs = problem.operators.map(({ id, costs = {} }) => ({ id, costs, hosts: Object.keys(costs) }));
  const movable = costs.filter(({ hosts }) => hosts.length > 1);
  const isSpare = (id: string): boolean =>
    problem.links?.filter(({ from, to }) => from === id || to === id).length === 1 &&
    !costs.some(({ hosts }) => hosts.length <= 3 && hosts.includes(id));
  const spare = problem.devices.filter(({ id }) => isSpare(id));
  return {
    costs: [10, 0.1, 0.1].flatMap((by) => {
      const { id } = pick(problem.operators);
      return [by, 1 / by].map((factor) => ({ scale: id, by: factor }));
    }),
    leaves: spare.slice(0, 3).map(({ id }) => ({ leave: id })),
    joins: ['joiner0', 'joiner1', 'joiner2'].map((id) => ({
      join: id,
      links: [{ from: id, to: pick(problem.devices).id, latency: between(random, 1, 10) }],
      costs: Object.fromEntries(
        movable.map((operator) => [operator.id, pick(Object.values(operator.costs))]),
      ),
    })),
  };
}
