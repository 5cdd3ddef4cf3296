import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { evaluate, plan, Planner, PlanningError } from 'freshet/planner';
import { describe, expect, it } from 'vitest';
import { applyChange } from '../../src/planner/changes.js';
import { lacks, shared } from '../support/basics.js';
import { changes, optimum, problems } from './oracle.js';

const NO_TIME_LIMIT = { timeLimitMs: Infinity };
const aggregates = fc.constantFrom('max', 'sum');
const heuristics = fc.constantFrom('paper', 'links');

function attempt(solve) {
  try {
    return solve();
  } catch (error) {
    if (error instanceof PlanningError) return { cost: Infinity, reason: error.reason };
    throw error;
  }
}

function expectSound(problem, found, aggregate, best) {
  const { cost, excess } = evaluate(problem, found.placement, {
    aggregate,
    implementations: found.implementations,
  });
  expect(excess).toEqual([]);
  expect(found.cost).toBeCloseTo(cost, 8);
  expect(found.lowerBound).toBeLessThanOrEqual(best + 1e-8);
  if (found.optimal) expect(found.cost).toBeCloseTo(best, 8);
}

function expectOptimal(problem, found, aggregate) {
  const best = optimum(problem, aggregate);
  if (best === Infinity) return expect(found.reason).toBe('capacity');
  expect(found.optimal).toBe(true);
  expectSound(problem, found, aggregate, best);
}

const check = (numRuns, ...property) => fc.assert(fc.property(...property), { seed: 4, numRuns });

describe('on random small problems', () => {
  it('DAG* and exhaustive search agree with brute force', () => {
    const exact = fc.constantFrom(
      { heuristic: 'links' },
      { heuristic: 'paper' },
      { algorithm: 'exhaustive' },
    );
    check(600, problems, aggregates, exact, (problem, aggregate, options) => {
      expectOptimal(
        problem,
        attempt(() => plan(problem, { ...NO_TIME_LIMIT, aggregate, ...options })),
        aggregate,
      );
    });
  });

  it('so does DAG* when routers make the network too large for a table of all pairs', () => {
    const routers = Array.from({ length: 70 }, (_, index) => ({ id: `router${index}` }));
    check(200, problems, aggregates, (problem, aggregate) => {
      const large = { ...problem, devices: [...problem.devices, ...routers] };
      expectOptimal(
        problem,
        attempt(() => plan(large, { ...NO_TIME_LIMIT, aggregate })),
        aggregate,
      );
    });
  });

  it('DAG* agrees with exhaustive search when traffic must fit the links', () => {
    check(200, problems, aggregates, heuristics, (base, aggregate, heuristic) => {
      const problem = { ...base, edges: base.edges.map((edge) => ({ ...edge, rate: 0.5 })) };
      const solve = (options) =>
        attempt(() => plan(problem, { ...NO_TIME_LIMIT, aggregate, ...options })).cost;
      expect(solve({ heuristic })).toBeCloseTo(solve({ algorithm: 'exhaustive' }), 8);
    });
  });

  it('d-DAG* stays optimal through changes, refused changes and whole new problems', () => {
    const steps = fc.array(fc.oneof({ arbitrary: changes, weight: 4 }, { arbitrary: problems, weight: 1 }), {
      minLength: 3,
      maxLength: 8,
    });
    check(200, problems, steps, aggregates, heuristics, (first, later, aggregate, heuristic) => {
      const planner = new Planner({ ...NO_TIME_LIMIT, aggregate, heuristic });
      for (const step of [first, ...later]) {
        const before = planner.problem;
        const found = attempt(() => (step.operators ? planner.update(step) : planner.apply(step)));
        if (found.reason) expect(planner.problem).toBe(before);
        if (found.reason === 'invalid' || found.reason === 'split') continue;
        expectOptimal(step.operators ? step : applyChange(before, step), found, aggregate);
      }
    });
  });

  it('baselines, kappa and searches cut short give plans that fit, with true bounds', () => {
    const inexact = fc.constantFrom(
      { algorithm: 'spring' },
      { algorithm: 'governor' },
      { kappa: 1 },
      { kappa: 50 },
      { iterationLimit: 2 },
      { memoryLimitMb: 0 },
      { timeLimitMs: 0 },
    );
    check(300, problems, aggregates, heuristics, inexact, (problem, aggregate, heuristic, options) => {
      const found = attempt(() => plan(problem, { ...NO_TIME_LIMIT, aggregate, heuristic, ...options }));
      const best = optimum(problem, aggregate);
      if (found.reason) expect(found.reason === 'limit' || best === Infinity).toBe(true);
      else expectSound(problem, found, aggregate, best);
    });
  });
});

describe.skipIf(lacks('shared'))('on the reference problems', () => {
  const text = (file) => readFileSync(shared('placement', file), 'utf8');
  const read = (name) => JSON.parse(text(`${name}.json`));
  const series = () =>
    text('stats-15.changes.jsonl')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));

  it.each(['max', 'sum'])('proves every optimum for %s in few iterations', (aggregate) => {
    for (const [name, optima] of Object.entries(read('optima'))) {
      const found = plan(read(name), { ...NO_TIME_LIMIT, aggregate });
      expect(found.cost, name).toBeCloseTo(optima[aggregate], 5);
      expect(found.optimal, name).toBe(true);
      expect(found.iterations, name).toBeLessThanOrEqual(
        /^(train|pred|stats|etl|large)-/.test(name) ? 50 : 1_000,
      );
    }
  });

  it.each([
    ['max', 'links'],
    ['sum', 'links'],
    ['max', 'paper'],
  ])('matches the optimum after every change, for %s with the %s heuristic', (aggregate, heuristic) => {
    const planner = new Planner({ ...NO_TIME_LIMIT, aggregate, heuristic });
    planner.update(read('stats-15'));
    const optima = read('stats-15.changes.optima');
    series().forEach((change, index) =>
      expect(planner.apply(change).cost).toBeCloseTo(optima[index][aggregate], 5),
    );
  });

  it("saves iterations on each of the first six changes with the paper's heuristic", () => {
    const [resumed, scratch] = [false, true].map((fromScratch) => {
      const planner = new Planner({ ...NO_TIME_LIMIT, aggregate: 'sum', heuristic: 'paper', fromScratch });
      planner.update(read('stats-15'));
      return series()
        .slice(0, 6)
        .map((change) => planner.apply(change));
    });
    resumed.forEach(({ cost }, index) =>
      expect(cost).toBeCloseTo(read('stats-15.changes.optima')[index].sum, 5),
    );
    const saved = resumed.map(({ iterations }, index) => 1 - iterations / scratch[index].iterations);
    expect(Math.min(...saved)).toBeGreaterThan(0);
    expect(Math.min(...saved.slice(0, 5))).toBeGreaterThan(0.4);
  });
});
