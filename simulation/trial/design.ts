// What a seed runs: a cluster, the shape of a topology, and the versions of it that are deployed in turn.
import type { NodeSpec } from '../../src/coordinator/membership/cluster.js';
import type { Dice } from '../world/dice.js';

export type ClusterLayout = 'one process' | 'local nodes' | 'mixed' | 'remote nodes' | 'gateways';

export interface Design {
  layout: ClusterLayout;
  nodes: NodeSpec[];
  /** Where the sources and buffers are: the first at the edge, the second in the centre. */
  logNodes: [edge: string, centre: string];
  /** The node of the buffer on the ordered path, if it has one. */
  bufferOn: string | undefined;
  hasAsyncStep: boolean;
  /** A second branch, which forks, waits on timers and merges with another source. */
  tally: 'none' | 'direct' | 'buffered';
  /** Logs have the least cap there is, and readings are large enough to fill them. */
  hasSmallLogs: boolean;
  /** The number of a reading that kills whichever node handles it. */
  poison: number | undefined;
  checkpointMs: number;
  syncMs: number | undefined;
}

export const MOVABLE_STEPS = [
  'check',
  'fold',
  'lookup',
  'refold',
  'ordered',
  'hold',
  'tally',
  'tallies',
] as const;

export type Version = Record<
  (typeof MOVABLE_STEPS)[number],
  { on?: string; parallelism: { min: number; max: number } }
>;

const MAX_INSTANCES = 5;

export const GATEWAY = 'gateway';

const REMOTE: Record<ClusterLayout, Record<string, boolean>> = {
  'one process': { a: false },
  'local nodes': { a: false, b: false, c: false },
  mixed: { a: true, b: false, c: false },
  'remote nodes': { a: true, b: true, c: true },
  gateways: { g1: true, g2: true, b: false, c: true },
};

export function chooseDesign(dice: Dice): Design {
  const layout = dice.pick<ClusterLayout>([
    'one process',
    'local nodes',
    'mixed',
    'remote nodes',
    'gateways',
  ]);
  const nodes = Object.entries(REMOTE[layout]).map(([id, remote]): NodeSpec => {
    const settings = { timeoutMs: dice.pick([1_500, 3_000]), compress: remote && dice.chance(0.1) };
    return { id, remote, tags: id.startsWith('g') ? [GATEWAY] : [], settings };
  });
  const logNodes: Design['logNodes'] = [layout === 'gateways' ? GATEWAY : 'a', nodes.at(-1)!.id];
  return {
    layout,
    nodes,
    logNodes,
    bufferOn: dice.pick([undefined, logNodes[0], logNodes[0], logNodes[1]]),
    hasAsyncStep: dice.chance(0.5),
    tally: dice.pick(['none', 'direct', 'buffered']),
    hasSmallLogs: dice.chance(0.25),
    poison: dice.chance(0.1) ? dice.integer(5, 40) : undefined,
    checkpointMs: dice.pick([150, 500, 1_000]),
    syncMs: dice.pick([undefined, undefined, undefined, 1_000]),
  };
}

/** Half of the time a stretch of steps is pinned beside its log, which on a remote node makes it standalone. */
export function chooseVersion(dice: Dice, { nodes, logNodes, bufferOn }: Design): Version {
  const anywhere = () => (dice.chance(0.6) ? undefined : dice.pick(nodes).id);
  const beside = (node: string) => (node !== GATEWAY && dice.chance(0.5) ? () => node : anywhere);
  const front = beside(logNodes[0]);
  const [back, side] = [bufferOn ? beside(bufferOn) : front, beside(logNodes[1])];
  const stretches = { check: front, fold: front, lookup: front, refold: back, ordered: back };
  const steps = MOVABLE_STEPS.map((step) => {
    const on = (stretches[step as keyof typeof stretches] ?? side)();
    return [step, { on, parallelism: { min: dice.pick([1, 1, 2, 3]), max: MAX_INSTANCES } }];
  });
  return Object.fromEntries(steps) as Version;
}
