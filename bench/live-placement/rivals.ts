// Freshet against static deployments, on the virtual clock.
import { median, type Section } from '../support/report.js';
import { deploymentIn, latencyOf, lengthOf } from './outcome.js';
import {
  CHANGING,
  type Deployment,
  deploymentsOf,
  type NodeId,
  NODES,
  type Scenario,
  SETTLE_MS,
  steadyScenario,
} from './scenarios.js';
import { screen } from './screen.js';
import { runVirtually } from './virtual.js';

const SCENARIOS = 20;
const SEEDS = [1, 2, 3];
/** Of the deployments that the screen finds within this factor of its best, so many are run. */
const FINALISTS = { count: 3, within: 1.1 };
/** A deployment is overloaded, and is not run, if the screen finds it this many times as slow as the best. */
const OVERLOADED = 20;
const CLOSE = { share: 0.1, ms: 1, scenarios: 18 };

const shown = (deployment: string[]): string => deployment.map((node) => node[0]).join('');
const VIRTUAL =
  'The real coordinator, nodes and link shaper run on a virtual clock, where steps take their given time and the ' +
  'engine takes none. Latency is from when a reading was due until its result is written. Every contender has ' +
  `${SETTLE_MS / 1_000} s to settle, and each figure is the median of ${SEEDS.length} runs' p95, in ms. ` +
  'A deployment is the first letter of the node of each step. A queueing simulation ranks all static deployments, and ' +
  `its best are run. One that it finds ${OVERLOADED} times as slow as the best is overloaded, and has no figure.`;

async function measure(scenario: Scenario, deployment?: Deployment) {
  const outcomes = [];
  for (const seed of SEEDS)
    outcomes.push(await runVirtually({ scenario, deployment, seed, ms: lengthOf(scenario) }));
  const runs = outcomes.map((outcome) => latencyOf(outcome, 0.95, SETTLE_MS));
  return { p95: median(runs), runs, deployment: deploymentIn(outcomes[0]!, scenario) };
}

/** Every static deployment with its p95 on the screen, the best first. */
function ranking(scenario: Scenario) {
  const ms = lengthOf(scenario);
  const p95Of = (deployment: Deployment): number =>
    median(SEEDS.map((seed) => latencyOf(screen({ scenario, deployment, seed, ms }), 0.95, SETTLE_MS)));
  return deploymentsOf(scenario)
    .map((deployment) => ({ deployment, p95: p95Of(deployment) }))
    .sort((a, b) => a.p95 - b.p95 || 0);
}

async function staticRivals(scenario: Scenario) {
  const ranked = ranking(scenario);
  const isWithin = (factor: number, { p95 }: { p95: number }): boolean => p95 <= factor * ranked[0]!.p95;
  const singles = ranked.filter((each) => new Set(each.deployment).size === 1 && isWithin(OVERLOADED, each));
  const finalists = ranked.slice(0, FINALISTS.count).filter((each) => isWithin(FINALISTS.within, each));
  const measured: Awaited<ReturnType<typeof measure>>[] = [];
  for (const { deployment } of new Set([...finalists, ...singles]))
    measured.push(await measure(scenario, deployment));
  const allOn = (node: NodeId): number =>
    measured.find(({ deployment }) => deployment.every((each) => each === node))?.p95 ?? Infinity;
  const best = measured.reduce((a, b) => (b.p95 < a.p95 ? b : a));
  return { edge: allOn('edge'), cloud: allOn('cloud'), oneNode: Math.min(...NODES.map(allOn)), best };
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
