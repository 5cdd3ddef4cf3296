// Runs in real processes: how well latency is predicted, and whether the virtual clock gives the same latencies.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { tempFile } from '../../test/support/basics.js';
import { startRun } from '../../test/support/run.js';
import type { Section } from '../support/report.js';
import { deploymentIn, latencyOf, lengthOf, type Outcome, pinsOf, type Trial } from './outcome.js';
import type { Result } from './pipeline.js';
import type { RealSettings } from './real-topology.js';
import { NODES, type Scenario, SETTLE_MS, steadyScenario } from './scenarios.js';
import { runVirtually } from './virtual.js';
import type { StepSpec } from './workload.js';

const UTILISATIONS = [0.3, 0.6, 0.8, 0.9];
const SERVICE_MS = { wait: 20, compute: 5 };
const PREDICTION = { settleMs: 5_000, ms: 45_000, virtualMs: 120_000, maxError: 25 };
/** The first scenarios whose nodes are local, as real processes must be. */
const AGREEMENT_SEEDS = [1, 3, 5];

async function runReally({ scenario, deployment, seed, ms }: Trial): Promise<Outcome> {
  const { links } = scenario.phases[0]!;
  const settings: RealSettings = {
    workload: scenario,
    seed,
    startAt: Date.now(),
    file: tempFile('results.jsonl', ''),
  };
  const cluster = tempFile('cluster.json', { nodes: NODES.map((id) => ({ id })), links });
  const flags = [
    ...(links.length > 0 ? ['--cluster', cluster] : ['--nodes', '1']),
    ...(deployment ? ['--no-replan', '--placement', tempFile('placement.json', pinsOf(deployment))] : []),
  ];
  const run = await startRun('bench/live-placement/real-topology.ts', flags, {
    env: { CHAIN: JSON.stringify(settings) },
  });
  const startAt = Date.now();
  await sleep(ms);
  const status = await run.status();
  const lines = readFileSync(settings.file, 'utf8').split('\n').slice(0, -1);
  await run.stop();
  return { results: lines.map((line) => JSON.parse(line) as Result), startAt, status };
}

function oneStep(kind: StepSpec['kind'], arrivals: Scenario['arrivals'], utilisation: number): Scenario {
  const ms = SERVICE_MS[kind];
  return {
    name: `${kind}, ${arrivals}, ${100 * utilisation}%`,
    isDeclared: true,
    slowness: { edge: 1, fog: 1, cloud: 1 },
    arrivals,
    inputBytes: 100,
    steps: [{ kind, ms, concurrency: 1, varies: false, keeps: 1, outputBytes: 100 }],
    sinkOn: 'edge',
    phases: [{ ms: PREDICTION.ms, rate: (1_000 * utilisation) / ms, links: [] }],
  };
}

function compared(outcome: Outcome): [predicted: number, measured: number, error: number] {
  const predicted = outcome.status.sinks[0]!.predicted!;
  const measured = latencyOf(outcome, 0.5, PREDICTION.settleMs, 'loggedAt');
  return [predicted, measured, 100 * (predicted / measured - 1)];
}

export async function predictions(kind: StepSpec['kind']): Promise<Section> {
  const scenarios = (['paced', 'random'] as const).flatMap((arrivals) =>
    UTILISATIONS.map((utilisation) => oneStep(kind, arrivals, utilisation)),
  );
  const trials = scenarios.map((scenario) => ({ scenario, seed: 1, ms: PREDICTION.ms }));
  // Steps that wait leave the cores idle, so their runs can share the machine.
  const real: Outcome[] = kind === 'wait' ? await Promise.all(trials.map(runReally)) : [];
  for (const trial of trials.slice(real.length)) real.push(await runReally(trial));
  const rows: [string, ...number[]][] = [];
  for (const [index, trial] of trials.entries()) {
    const virtual = await runVirtually({ ...trial, deployment: ['edge'], ms: PREDICTION.virtualMs });
    rows.push([trial.scenario.name, ...compared(real[index]!), ...compared(virtual)]);
  }
  return {
    title: `Predicted latency of a step that ${kind}s`,
    method:
      `One step of ${SERVICE_MS[kind]} ms, one call at a time, on one node: for ${PREDICTION.ms / 1_000} s in a real process, and ` +
      `for ${PREDICTION.virtualMs / 1_000} s on the virtual clock. The prediction is the status's at the end. Times are in ms.`,
    header: [
      'Step, arrivals and utilisation',
      'Real: predicted',
      'Median',
      'Error, %',
      'Virtual: predicted',
      'Median',
      'Error, %',
    ],
    rows,
    targets: rows.map(([name, , , error]) => ({
      what: `${name}: error in the real median, %`,
      figure: Math.abs(error!),
      bound: 'at most',
      limit: PREDICTION.maxError,
    })),
  };
}

export async function agreement(): Promise<Section> {
  const rows = [];
  for (const scenario of AGREEMENT_SEEDS.map(steadyScenario)) {
    const trial = { scenario, seed: 1, ms: lengthOf(scenario) };
    const outcomes = [await runReally(trial), await runVirtually(trial)];
    const cells = outcomes.flatMap((outcome) => [
      deploymentIn(outcome, scenario).join(', '),
      latencyOf(outcome, 0.5, SETTLE_MS),
      latencyOf(outcome, 0.95, SETTLE_MS),
    ]);
    rows.push([scenario.name, ...cells]);
  }
  return {
    title: 'Real processes and the virtual clock',
    method:
      'One run of each, placed by Freshet, with the same arrivals. The real run has no profiles. Times are in ms.',
    header: ['Scenario', 'Real: ends at', 'Median', 'p95', 'Virtual: ends at', 'Median', 'p95'],
    rows,
  };
}
