// The experiment's results as tables, charts and verdicts.
import type { Profiles } from '../../src/selection/profile.js';
import type { Chart } from '../../src/tools/chart.js';
import { markdownTable } from '../support/table.js';
import { type Cell, fastestOf, type Measured, type Model, type Scenario, THRESHOLD } from './experiment.js';
import type { TrialResult } from './trial.js';

const GOAL = { overBest: 1.15, reactionMs: 2_000 };

export const nameOf = ({ cores, rival }: Scenario): string =>
  `${cores === 1 ? 'one core' : `${cores} cores`}${rival ? `, ${100 * rival}% taken by another program` : ''}`;

function mixOf({ inUse }: Measured): string {
  return [...new Set(inUse)]
    .map((name) => `${inUse.filter((used) => used === name).length} ${name}`)
    .join(', ');
}

function compare({ choices }: Scenario, cell: Cell, model: Model) {
  const fastest = cell.fixed.get(fastestOf(choices, model).name)!;
  const [bestName, best] = [...cell.fixed].sort(
    ([, a], [, b]) => a.latency[model].y - b.latency[model].y,
  )[0]!;
  const selection = cell.selection[model];
  const { y } = selection.latency[model];
  return {
    ...{ selection, fastest, best, bestName },
    speedUp: fastest.latency[model].y / y,
    overBest: y / best.latency[model].y,
  };
}

export function profileTable(profiles: Profiles): string {
  const rows = ['compress', 'encrypt'].flatMap((step) =>
    [...profiles.get(step)!].map(([name, p]) => [
      step,
      name,
      p.serviceMs,
      p.cpuMs,
      p.inputBytes,
      p.outputBytes,
    ]),
  );
  return markdownTable(['step', 'implementation', 'ms', 'CPU ms', 'bytes in', 'bytes out'], rows);
}

export function comparisonTable(scenario: Scenario, model: Model): string {
  const baseline = `fastest when idle (${fastestOf(scenario.choices, model).name}), ms`;
  const header = ['frames/s', 'frames', 'selection, ms', 'CPU %', 'in use', baseline, 'CPU %'];
  const rows = scenario.cells.map((cell) => {
    const { selection, fastest, bestName, overBest } = compare(scenario, cell, model);
    return [
      ...[cell.rate, cell.frames, selection.latency[model], selection.cpu, mixOf(selection)],
      ...[fastest.latency[model], fastest.cpu, bestName, overBest],
    ];
  });
  return markdownTable([...header, 'best fixed', 'selection ÷ best'], rows);
}

export function fixedTable({ choices, cells }: Scenario, model: Model): string {
  const header = ['fixed choice', 'idle, ms', ...cells.flatMap(({ rate }) => [`at ${rate}/s, ms`, 'CPU %'])];
  const rows = choices
    .toSorted((a, b) => a.idleMs[model] - b.idleMs[model])
    .map(({ name, idleMs }) => [
      name,
      idleMs[model],
      ...cells.flatMap(({ fixed }) => [fixed.get(name)?.latency[model], fixed.get(name)?.cpu]),
    ]);
  return markdownTable(header, rows);
}

export function chartOf(scenario: Scenario, model: Model): Chart {
  const { choices, cells } = scenario;
  const fastest = fastestOf(choices, model);
  const shown = choices
    .toSorted((a, b) => a.idleMs[model] - b.idleMs[model])
    .filter(({ name }) => cells.some(({ fixed }) => fixed.has(name)))
    .filter(
      (choice, index, all) => all.findIndex(({ pins }) => pins.compress === choice.pins.compress) === index,
    );
  return {
    kind: 'line',
    title: `${model === 'ours' ? 'Latency with the uplink' : 'Response time alone'}: ${nameOf(scenario)}`,
    xLabel: 'frames a second',
    yLabel: 'mean ms, with 90% interval',
    logY: true,
    x: cells.map(({ rate }) => rate),
    series: [
      { name: 'selection', values: cells.map(({ selection }) => selection[model].latency[model]) },
      ...shown.map(({ name }) => ({
        name: name === fastest.name ? `${name} (fastest)` : name,
        values: cells.map(({ fixed }) => fixed.get(name)?.latency[model]),
      })),
    ],
  };
}

const verdict = (met: boolean, claim: string, found: string): string =>
  `- **${met ? 'Met' : 'Missed'}**: ${claim}. ${found}.`;

const range = (values: number[]): string =>
  values.length === 0 ? 'unknown' : `${Math.min(...values).toFixed(2)} to ${Math.max(...values).toFixed(2)}`;

const everyCell = (scenarios: Scenario[], model: Model) =>
  scenarios.flatMap((scenario) =>
    scenario.cells.map((cell) => ({
      ...compare(scenario, cell, model),
      place: `${cell.rate} frames/s on ${nameOf(scenario)}`,
      fitting: [...cell.fixed.values()].filter(({ cpu }) => cpu < THRESHOLD),
    })),
  );

export function verdicts(scenarios: Scenario[], steps: TrialResult): string {
  const cells = everyCell(scenarios, 'ours');
  const [furthest] = cells.toSorted((a, b) => b.overBest - a.overBest);
  const feasible = cells.filter(({ fitting }) => fitting.length > 0);
  const [busiest] = feasible.toSorted((a, b) => b.selection.cpu - a.selection.cpu);
  const overBestThatFits = feasible.map(
    ({ selection, fitting }) =>
      selection.latency.ours.y / Math.min(...fitting.map(({ latency }) => latency.ours.y)),
  );

  const starts = steps.phases.map(({ startedAt }) => startedAt);
  const switchesIn = (phase: number) =>
    steps.switches.filter(({ at }) => at >= starts[phase]! && at < (starts[phase + 1] ?? Infinity));
  const reactions = [2, 4].map((phase) => (switchesIn(phase)[0]?.at ?? Infinity) - starts[phase]!);
  const [up, down] = reactions.map((ms) => (ms < Infinity ? `${(ms / 1_000).toFixed(2)} s` : 'over 3 s'));
  const steady =
    [1, 3, 5].flatMap(switchesIn).length + cells.reduce((sum, cell) => sum + cell.selection.switches, 0);

  return [
    verdict(
      furthest!.overBest <= GOAL.overBest,
      'at every load, once settled, latency is within 15% of the best fixed choice',
      `It is ${range(cells.map(({ overBest }) => overBest))} times that, and furthest at ${furthest!.place}, where that choice used ${furthest!.best.cpu.toFixed(0)}% of the CPU. ` +
        `Against the best that keeps under the threshold, it is ${range(overBestThatFits)} times`,
    ),
    verdict(
      !!busiest && busiest.selection.cpu < THRESHOLD,
      `CPU stays under ${THRESHOLD}% wherever some choice fits`,
      busiest
        ? `The highest is ${busiest.selection.cpu.toFixed(1)}%, at ${busiest.place}`
        : 'No choice ever fitted',
    ),
    verdict(
      reactions.every((ms) => ms <= GOAL.reactionMs),
      'after a step in load, the node switches within 2 s',
      `It took ${up} after the rise, and ${down} after the fall`,
    ),
    verdict(
      steady === 0,
      'it does not switch under steady load',
      `It made ${steady} switches in ${cells.length + 3} settled periods`,
    ),
  ].join('\n');
}

export function againstThePaper(scenarios: Scenario[]): string {
  const speedUps = everyCell(scenarios, 'paper').map(({ speedUp }) => speedUp);
  const { choices } = scenarios[0]!;
  const fastest = fastestOf(choices, 'paper');
  const lightest = choices.reduce((a, b) => (b.cpuMs < a.cpuMs ? b : a));
  return `In the paper, the fastest choice (JPEG 2000 and Blowfish) is also the heaviest, and selection gains up to 2.9 times.
Here, by response time alone, the fastest is ${fastest.name} and the lightest is ${lightest.name}.
In that model the baseline's latency is ${range(speedUps)} times selection's.
With the uplink counted, which the paper does not do, the fastest is ${fastestOf(choices, 'ours').name}.`;
}
