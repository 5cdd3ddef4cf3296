// The comparisons of the DAG* paper. Each takes groups of problems, and averages over each group.
import {
  plan,
  Planner,
  PlanningError,
  type Change,
  type Plan,
  type PlanOptions,
  type Problem,
} from '../../src/planner-service/index.js';
import type { Chart } from '../../src/tools/chart.js';
import { meanOf, type Cell } from '../support/table.js';
import { changesFor } from './problems.js';

export interface Group {
  name: string;
  problems: Problem[];
}

export interface Result {
  title: string;
  header: string[];
  rows: Cell[][];
  charts: Record<string, Chart>;
}

const CONTENDERS: Record<string, PlanOptions> = {
  'DAG* (links)': { heuristic: 'links' },
  'DAG* (paper)': { heuristic: 'paper' },
  exhaustive: { algorithm: 'exhaustive' },
  spring: { algorithm: 'spring' },
  Governor: { algorithm: 'governor' },
};
const HEURISTICS = ['paper', 'links'] as const;
const KAPPAS = [1, 10, 25, 50, 100];

const total = (plans: Plan[], field: 'iterations' | 'ms' | 'revisited'): number =>
  plans.reduce((sum, each) => sum + (each[field] ?? 0), 0);
const share = (plans: Plan[], test: (plan: Plan) => unknown): string =>
  `${plans.filter(test).length} of ${plans.length}`;

/** Runs each problem, and sets its cost against the best known. One that is left with no plan is left out. */
function measure(problems: Problem[], best: number[], options: PlanOptions) {
  const plans = problems.flatMap((problem, index) => {
    try {
      const found = plan(problem, options);
      return { ...found, ratio: found.cost === best[index] ? 1 : found.cost / best[index]! };
    } catch (error) {
      if (error instanceof PlanningError && error.reason === 'limit') return [];
      throw error;
    }
  });
  const mean = (field: 'ratio' | 'iterations' | 'ms') =>
    plans.length ? meanOf(plans.map((each) => each[field])) : undefined;
  const finished = `${plans.filter(({ stoppedBy }) => !stoppedBy).length} of ${problems.length}`;
  return { ratio: mean('ratio'), iterations: mean('iterations'), ms: mean('ms'), finished };
}

/** With the default time limit, however short the one under test. */
const bestCosts = (problems: Problem[], { aggregate }: PlanOptions): number[] =>
  problems.map((problem) => plan(problem, { aggregate }).cost);

const MEASURES = ['cost / best', 'iterations', 'ms', 'finished'];
const cellsOf = ({ ratio, iterations, ms, finished }: ReturnType<typeof measure>): Cell[] => [
  ratio,
  iterations,
  ms,
  finished,
];

export function againstBaselines(title: string, groups: Group[], options: PlanOptions): Result {
  const names = Object.keys(CONTENDERS);
  const results = groups.map(({ problems }) => {
    const best = bestCosts(problems, options);
    return names.map((name) => measure(problems, best, { ...options, ...CONTENDERS[name] }));
  });
  const chart = (field: 'ratio' | 'iterations', yLabel: string): Chart => ({
    kind: 'bar',
    title,
    xLabel: 'problem',
    yLabel,
    x: groups.map(({ name }) => name),
    series: names.map((name, index) => ({ name, values: results.map((result) => result[index]![field]) })),
    logY: field === 'iterations',
  });
  return {
    title,
    header: ['problem', 'algorithm', ...MEASURES],
    rows: groups.flatMap(({ name }, g) =>
      results[g]!.map((result, index) => [name, names[index], ...cellsOf(result)]),
    ),
    charts: { cost: chart('ratio', 'cost / best'), iterations: chart('iterations', 'iterations') },
  };
}

export function byKappa(problems: Problem[], options: PlanOptions): Result {
  const title = 'Approximate DAG*';
  const best = bestCosts(problems, options);
  const results = HEURISTICS.map((heuristic) =>
    KAPPAS.map((kappa) => measure(problems, best, { ...options, heuristic, kappa })),
  );
  const series = HEURISTICS.map((name, h) => ({ name, values: results[h]!.map(({ ratio }) => ratio) }));
  return {
    title,
    header: ['heuristic', 'kappa (%)', ...MEASURES],
    rows: HEURISTICS.flatMap((name, h) =>
      results[h]!.map((result, k) => [name, KAPPAS[k], ...cellsOf(result)]),
    ),
    charts: { cost: { kind: 'line', title, xLabel: 'kappa (%)', yLabel: 'cost / best', x: KAPPAS, series } },
  };
}

function replan(problem: Problem, changes: Change[], options: PlanOptions): Plan[] {
  const planner = new Planner(options);
  planner.update(problem);
  return changes.flatMap((change) => {
    try {
      return planner.apply(change);
    } catch (error) {
      // A leave can take away capacity that the problem needs.
      if (error instanceof PlanningError && error.reason !== 'invalid') return [];
      throw error;
    }
  });
}

export function afterChanges(problems: Problem[], options: PlanOptions): Result {
  const title = 'd-DAG* against planning from scratch';
  const trials = HEURISTICS.flatMap((heuristic) =>
    (['costs', 'leaves', 'joins'] as const).map((kind) => {
      const run = (fromScratch: boolean): Plan[] =>
        problems.flatMap((problem, seed) =>
          replan(problem, changesFor(problem, seed)[kind], { ...options, heuristic, fromScratch }),
        );
      return { name: `${heuristic}, ${kind}`, scratch: run(true), resumed: run(false) };
    }),
  );
  const saved = (
    { scratch, resumed }: (typeof trials)[number],
    field: 'iterations' | 'ms',
  ): number | undefined =>
    scratch.length ? 100 * (1 - total(resumed, field) / total(scratch, field)) : undefined;
  const series = (['scratch', 'resumed'] as const).map((name) => ({
    name,
    values: trials.map((trial) => meanOf(trial[name].map(({ iterations }) => iterations))),
  }));
  const x = trials.map(({ name }) => name);
  return {
    title,
    header: [
      'heuristic, change',
      'iterations from scratch',
      'resumed',
      'revisited',
      'iterations saved (%)',
      'time saved (%)',
      'finished',
    ],
    rows: trials.map((trial) => [
      trial.name,
      total(trial.scratch, 'iterations'),
      total(trial.resumed, 'iterations'),
      total(trial.resumed, 'revisited'),
      saved(trial, 'iterations'),
      saved(trial, 'ms'),
      share([...trial.scratch, ...trial.resumed], ({ stoppedBy }) => !stoppedBy),
    ]),
    charts: {
      iterations: {
        kind: 'bar',
        title,
        xLabel: 'heuristic, change',
        yLabel: 'iterations a change',
        x,
        series,
        logY: true,
      },
    },
  };
}
