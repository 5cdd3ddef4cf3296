// The clusters, links and loads on which placements are compared. Each is a chain of steps from a source on the edge.
import { Dice } from '../../simulation/world/dice.js';
import type { LinkSpec } from '../../src/transport/links.js';
import type { StepSpec, Workload } from './workload.js';

export const NODES = ['edge', 'fog', 'cloud'] as const;
export type NodeId = (typeof NODES)[number];

/** The node of each step. */
export type Deployment = NodeId[];

export interface Scenario extends Workload {
  name: string;
  /**
   * Declared links join local nodes, as in a cluster file. Otherwise the nodes are remote, the broker is on the fog,
   * and Freshet is told nothing of the links.
   */
  isDeclared: boolean;
  /** How many times as long each node takes to compute. */
  slowness: Record<NodeId, number>;
  phases: (Workload['phases'][number] & { links: LinkSpec[] })[];
}

export const SETTLE_MS = 40_000;
const STEADY_MS = 30_000;
const PHASE_MS = 150_000;
/** A scenario is drawn again unless some deployment keeps every node and link under this utilisation. */
const FEASIBLE = 0.85;
const ALIKE = { edge: 1, fog: 1, cloud: 1 };

type Link = [delayMs: number, mbps: number];
const chainOf = (near: Link, far: Link): LinkSpec[] => [
  { from: 'edge', to: 'fog', delayMs: near[0], mbps: near[1] },
  { from: 'fog', to: 'cloud', delayMs: far[0], mbps: far[1] },
];

export function deploymentsOf({ steps }: Pick<Scenario, 'steps'>): Deployment[] {
  return steps.reduce<Deployment[]>(
    (all) => all.flatMap((start) => NODES.map((node) => [...start, node])),
    [[]],
  );
}

function isFeasible(scenario: Scenario, deployment: Deployment): boolean {
  const { steps, slowness, sinkOn, phases } = scenario;
  const used = new Map<string, number>();
  const use = (name: string, share: number) => used.set(name, (used.get(name) ?? 0) + share);
  let [at, rate, bytes] = [0, phases[0]!.rate, scenario.inputBytes];
  for (const [index, node] of [...deployment, sinkOn as NodeId].entries()) {
    for (const to = NODES.indexOf(node); at !== to; at += Math.sign(to - at)) {
      const link = phases[0]!.links[to > at ? at : at - 1]!;
      use(`${at} ${Math.sign(to - at)}`, (8 * rate * bytes) / 1e6 / link.mbps!);
    }
    const step = steps[index];
    if (step?.kind === 'compute') use(node, (rate * step.ms * slowness[node]) / 1_000);
    if (step) [rate, bytes] = [rate * step.keeps, step.outputBytes];
  }
  return Math.max(...used.values()) < FEASIBLE;
}

export function steadyScenario(seed: number): Scenario {
  const dice = new Dice(seed);
  const spread = (least: number, most: number): number =>
    Number((least * (most / least) ** dice.random()).toPrecision(2));
  for (;;) {
    const isDeclared = seed % 2 === 1;
    const rate = spread(10, 50);
    const step = (): StepSpec => ({
      ...(dice.chance(0.25)
        ? { kind: 'wait', ms: spread(5, 30), concurrency: 4 }
        : { kind: 'compute', ms: (1_000 * spread(0.03, 0.6)) / rate }),
      varies: dice.chance(0.3),
      keeps: dice.pick([1, 1, 1, 0.5]),
      outputBytes: spread(200, 20_000),
    });
    const links = chainOf([spread(1, 15), dice.pick([2, 10, 50])], [spread(5, 50), dice.pick([1, 5, 20])]);
    const scenario: Scenario = {
      name: String(seed),
      isDeclared,
      slowness: isDeclared
        ? ALIKE
        : { edge: dice.pick([1, 2, 4]), fog: dice.pick([1, 2]), cloud: dice.pick([0.5, 1]) },
      arrivals: dice.pick(['paced', 'random'] as const),
      inputBytes: spread(200, 20_000),
      steps: [step(), step(), step()],
      sinkOn: dice.pick(['cloud', 'cloud', 'edge']),
      phases: [{ ms: SETTLE_MS + STEADY_MS, rate, links }],
    };
    if (deploymentsOf(scenario).some((deployment) => isFeasible(scenario, deployment))) return scenario;
  }
}

const computing = (ms: number, outputBytes: number): StepSpec => ({
  kind: 'compute',
  ms,
  varies: false,
  keeps: 1,
  outputBytes,
});

function changing(
  name: string,
  base: Partial<Scenario>,
  ...phases: [rate: number, near: Link, far: Link][]
): Scenario {
  return {
    name,
    isDeclared: false,
    slowness: ALIKE,
    arrivals: 'random',
    inputBytes: 500,
    steps: [],
    sinkOn: 'edge',
    ...base,
    phases: phases.map(([rate, near, far], index) => ({
      ms: PHASE_MS + (index === 0 ? SETTLE_MS : 0),
      rate,
      links: chainOf(near, far),
    })),
  };
}

/** In each, what is best in one phase is poor in the other. Where one deployment suits both, there is nothing to gain. */
export const CHANGING: Scenario[] = [
  changing(
    'Load falls, and the link slows',
    { isDeclared: true, steps: [computing(20, 500), computing(20, 500)] },
    [28, [3, 50], [30, 20]],
    [6, [150, 50], [30, 20]],
  ),
  changing(
    'Load rises, and the link quickens',
    { steps: [computing(20, 500), computing(20, 500)] },
    [6, [150, 50], [30, 20]],
    [28, [3, 50], [30, 20]],
  ),
  changing(
    'The uplink narrows, and load falls',
    {
      slowness: { edge: 4, fog: 1, cloud: 1 },
      inputBytes: 20_000,
      sinkOn: 'cloud',
      steps: [computing(15, 400), computing(2, 400)],
    },
    [20, [5, 20], [20, 20]],
    [6, [5, 0.8], [20, 20]],
  ),
  changing(
    'The uplink widens, and load rises',
    {
      slowness: { edge: 4, fog: 1, cloud: 1 },
      inputBytes: 20_000,
      sinkOn: 'cloud',
      steps: [computing(15, 400), computing(2, 400)],
    },
    [6, [5, 0.8], [20, 20]],
    [20, [5, 20], [20, 20]],
  ),
];
