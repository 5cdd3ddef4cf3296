// Freshet against static deployments, on the virtual clock.
import { median, type Section } from '../support/report.js';
import { deploymentIn, latencyOf, lengthOf } from './outcome.js';
import {
  CHANGING,
  type Deployment,
  deploymentsOf,
  NODES,
  type Scenario,
  SETTLE_MS,
  steadyScenario,
} from './scenarios.js';
import { runVirtually } from './virtual.js';

const SCENARIOS = 20;
const SEEDS = [1, 2, 3];
/** The search gives every deployment a short run, and the best few the full runs. */
const SEARCH = { seed: 4, settleMs: 5_000, ms: 17_000, finalists: 3 };
const CLOSE = { share: 0.1, ms: 1, scenarios: 18 };

const shown = (deployment: string[]): string => deployment.map((node) => node[0]).join('');
const VIRTUAL =
  'The real coordinator, nodes and link shaper run on a virtual clock, where steps take their given time and the ' +
  'engine takes none. Latency is from when a reading was due until its result is written. Every contender has ' +
  `${SETTLE_MS / 1_000} s to settle, and each figure is the median of ${SEEDS.length} runs' p95, in ms. ` +
  'A deployment is the first letter of the node of each step.';

async function measure(scenario: Scenario, deployment?: Deployment) {
  const outcomes = [];
  for (const seed of SEEDS)
    outcomes.push(await runVirtually({ scenario, deployment, seed, ms: lengthOf(scenario) }));
  const runs = outcomes.map((outcome) => latencyOf(outcome, 0.95, SETTLE_MS));
  return { p95: median(runs), runs, deployment: deploymentIn(outcomes[0]!, scenario) };
}

/** The most promising static deployments. A scenario that changes is searched over its whole length. */
async function search(scenario: Scenario): Promise<Deployment[]> {
  const { settleMs, ms } =
    scenario.phases.length > 1 ? { settleMs: SETTLE_MS, ms: lengthOf(scenario) } : SEARCH;
  const tried = [];
  for (const deployment of deploymentsOf(scenario)) {
    const outcome = await runVirtually({ scenario, deployment, seed: SEARCH.seed, ms });
    tried.push({ deployment, p95: latencyOf(outcome, 0.95, settleMs) });
  }
  const ranked = tried.sort((a, b) => a.p95 - b.p95 || 0);
  return ranked.slice(0, SEARCH.finalists).map(({ deployment }) => deployment);
}

async function staticRivals(scenario: Scenario) {
  const single = NODES.map((node) => scenario.steps.map(() => node));
  const measured = new Map<string, Awaited<ReturnType<typeof measure>>>();
  for (const deployment of [...single, ...(await search(scenario))])
    if (!measured.has(shown(deployment)))
      measured.set(shown(deployment), await measure(scenario, deployment));
  const [edge, fog, cloud] = single.map((deployment) => measured.get(shown(deployment))!.p95) as [
    number,
    number,
    number,
  ];
  const best = [...measured.values()].reduce((a, b) => (b.p95 < a.p95 ? b : a));
  return { edge, cloud, oneNode: Math.min(edge, fog, cloud), best };
}

async function compare(scenarios: Scenario[]) {
  const samples = [];
  for (const scenario of scenarios)
    samples.push({ scenario, ...(await staticRivals(scenario)), freshet: await measure(scenario) });
  return {
    samples,
    header: [
      'Scenario',
      'Links',
      'All on the edge',
      'All in the cloud',
      'Best one node',
      'Best static',
      'At',
      'Freshet',
      'Ends at',
      '÷ best',
    ],
    rows: samples.map(({ scenario, edge, cloud, oneNode, best, freshet }) => [
      scenario.name,
      scenario.isDeclared ? 'declared' : 'undeclared',
      edge,
      cloud,
      oneNode,
      best.p95,
      shown(best.deployment),
      freshet.p95,
      shown(freshet.deployment),
      freshet.p95 / best.p95,
    ]),
  };
}

export async function inSteadyConditions(firstSeed: number): Promise<Section> {
  const table = await compare(
    Array.from({ length: SCENARIOS }, (_, index) => steadyScenario(firstSeed + index)),
  );
  const close = table.samples.filter(
    ({ best, freshet }) => freshet.p95 - best.p95 <= Math.max(CLOSE.ms, CLOSE.share * best.p95),
  );
  return {
    title: 'Against static deployments, in steady conditions',
    method: VIRTUAL,
    ...table,
    targets: [
      {
        what: 'scenarios within 10% or 1 ms of the best static deployment',
        figure: close.length,
        bound: 'at least',
        limit: CLOSE.scenarios,
      },
    ],
  };
}

export async function inChangingConditions(): Promise<Section> {
  const table = await compare(CHANGING);
  return {
    title: 'Against static deployments, when conditions change',
    method: `${VIRTUAL} The p95 is over both phases, with the change and Freshet's moves.`,
    ...table,
    targets: table.samples.map(({ scenario, best, freshet }) => ({
      what: `${scenario.name}: p95 as a share of the best static deployment's`,
      figure: freshet.p95 / best.p95,
      bound: 'under',
      limit: 1,
    })),
  };
}
