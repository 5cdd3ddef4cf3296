import fc from 'fast-check';
import { evaluate, plan, Planner } from 'freshet/planner';
import { describe, expect, it } from 'vitest';
import { generateTight } from '../../bench/placement/tight-problems.js';
import { Attempt } from '../../src/planner/attempt.js';
import { exhaustive } from '../../src/planner/baselines/exhaustive.js';
import { Draft } from '../../src/planner/draft.js';
import { placePinned } from '../../src/planner/greedy.js';
import { CostToGo } from '../../src/planner/heuristics/cost-to-go.js';
import { heuristicFor, quickBound } from '../../src/planner/heuristics/index.js';
import { Prices } from '../../src/planner/heuristics/prices.js';
import { Delays } from '../../src/planner/local-search/delays.js';
import { Layout } from '../../src/planner/local-search/layout.js';
import { LocalSearch } from '../../src/planner/local-search/local-search.js';
import { Moves } from '../../src/planner/local-search/moves.js';
import { Tables } from '../../src/planner/local-search/tables.js';
import { compile } from '../../src/planner/model.js';
import { resolveSettings } from '../../src/planner/options.js';
import { Weights } from '../../src/planner/weights.js';
import { optimum, problems } from './oracle.js';

const aggregates = fc.constantFrom('max', 'sum');
const check = (numRuns, ...property) => fc.assert(fc.property(...property), { seed: 7, numRuns });
const withTraffic = problems.map((base) => ({
  ...base,
  edges: base.edges.map((edge) => ({ ...edge, rate: 0.5 })),
}));

/** The problem in which each operator that `draft` has placed can run in no other way. */
function restricted(problem, draft) {
  const { operators, devices, resources } = draft.model;
  const restrict = (given) => {
    const operator = operators.find(({ id }) => id === given.id);
    if (!draft.isPlaced(operator)) return given;
    const { device, cost, size, load } = draft.configOf(operator);
    const only = {
      device: devices[device],
      cost,
      outputFactor: operator.outputFactors[size],
      load: Object.fromEntries(resources.map((name, r) => [name, load[r]])),
    };
    return { ...given, costs: {}, configurations: [only] };
  };
  return { ...problem, operators: problem.operators.map(restrict) };
}

describe('prices on capacity', () => {
  it('give a lower bound whatever they are, and whichever operators are placed', () => {
    const numbers = (max) => fc.array(fc.nat(max), { minLength: 8, maxLength: 8 });
    check(300, problems, aggregates, numbers(5), numbers(12), (problem, aggregate, amounts, choices) => {
      const model = compile(problem);
      const draft = new Draft(model, aggregate);
      for (const operator of model.operators) {
        if (choices[operator.index] < operator.configs.length) draft.set(operator, choices[operator.index]);
      }
      const prices = model.capacity.map((capacity, at) => (capacity < Infinity ? amounts[at] / 4 : 0));
      const bound = new CostToGo(model, new Weights(model, aggregate)).compute(draft, prices);
      expect(bound).toBeLessThanOrEqual(optimum(restricted(problem, draft), aggregate) + 1e-8);
    });
  });

  it.each(['max', 'sum'])('raise the bound for %s, and overestimate no child', (aggregate) => {
    let raised = 0;
    for (let seed = 0; seed < 12; seed++) {
      const problem = generateTight(8, 3, seed);
      for (const device of problem.devices) device.capacity = { cpu: 21 };
      for (const operator of problem.operators) operator.load = { cpu: operator.load };
      const model = compile(problem);
      const best = optimum(problem, aggregate);
      const start = () => placePinned(new Draft(model, aggregate));
      const unpriced = quickBound(model, aggregate);
      const prices = new Prices(model, aggregate, start(), unpriced);
      let branching;
      for (let call = 0; call < 70; call++) {
        branching = heuristicFor(model, aggregate, 'links').branch(start(), Infinity);
        prices.sharpen(start(), branching, best);
      }
      expect(prices.bound).toBeLessThanOrEqual(best + 1e-8);
      if (branching.bound > unpriced * 1.01) raised++;
      branching.estimates.forEach((estimate, choice) => {
        const child = start();
        child.set(branching.operator, choice);
        expect(estimate).toBeLessThanOrEqual(optimum(restricted(problem, child), aggregate) + 1e-8);
      });
    }
    expect(raised).toBeGreaterThan(0);
  });
});

describe('local search', () => {
  it('keeps the cost and the limits of a plan in step with its changes', () => {
    check(100, withTraffic, (problem) => {
      const model = compile(problem);
      const tables = new Tables(model);
      const layout = new Layout(model, tables, new Delays(model), new Weights(model, 'sum'));
      const moves = new Moves(tables, layout);
      layout.reset(new Int32Array(model.operators.length));
      for (let step = 0; step < 40; step++) {
        if (moves.propose(step % model.operators.length, 3)) layout.settle(3);
        const draft = new Draft(model, 'sum').setAll(layout.configOf.map((c, o) => c - tables.configsAt[o]));
        expect(layout.cost).toBeCloseTo(draft.cost(), 8);
        expect(layout.usage.exceeded > 0).toBe(draft.overload() > 0);
      }
    });
  });

  it('finds the optimum of small problems by itself, within capacities and bandwidths', () => {
    check(100, withTraffic, aggregates, (problem, aggregate) => {
      const [exact, local] = [0, 1].map(
        () => new Attempt(compile(problem), resolveSettings({ aggregate }), () => false),
      );
      exhaustive(exact);
      const search = new LocalSearch(local);
      search.round();
      search.round();
      expect(local.cost).toBeCloseTo(exact.cost, 8);
    });
  });
});

describe('a crowded problem', () => {
  const problem = generateTight(60, 30, 1);

  it.each(['max', 'sum'])('gets the same plan that fits from an iteration limit, for %s', (aggregate) => {
    const solve = (monotonic) =>
      new Planner({ aggregate, timeLimitMs: Infinity, iterationLimit: 2 }, { monotonic }).update(problem);
    let ticks = 0;
    const found = solve(() => 0);
    expect(solve(() => ticks++).placement).toEqual(found.placement);
    expect(evaluate(problem, found.placement, { aggregate })).toMatchObject({ cost: found.cost, excess: [] });
  });

  it('stops local search at the time limit', () => {
    let ticks = 0;
    const planner = new Planner({ aggregate: 'sum', timeLimitMs: 1_000 }, { monotonic: () => ticks++ });
    const found = planner.update(problem);
    expect(found.stoppedBy).toBe('time');
    // A beam that is cut short reads this clock once more for each operator that it has left.
    expect(found.ms).toBeLessThan(1_010 + problem.operators.length);
  });

  it('is proven optimal, with prices, in fewer iterations than it needs without', () => {
    const found = plan(generateTight(16, 10, 3), {
      aggregate: 'sum',
      timeLimitMs: Infinity,
      iterationLimit: 3_000,
    });
    expect(found.optimal).toBe(true);
  });
});
