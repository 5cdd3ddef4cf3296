import { evaluate, plan, Planner } from 'freshet/planner';
import { describe, expect, it } from 'vitest';
import { generate } from '../../bench/placement/problems.js';
import { chartSvg } from '../../src/tools/chart.js';
import { markdownTable, meanOf } from '../../bench/support/table.js';
import { planAsSvg } from '../../src/cli/plan/svg.js';
import { planAsText } from '../../src/cli/plan/text.js';

const solve = (problem, options) => plan(problem, { timeLimitMs: Infinity, ...options });

/** edge -2- fog -10- cloud, and read -> work -> store. */
function line(edit = () => {}) {
  const problem = {
    devices: [{ id: 'edge' }, { id: 'fog' }, { id: 'cloud' }],
    links: [
      { from: 'edge', to: 'fog', latency: 2 },
      { from: 'fog', to: 'cloud', latency: 10 },
    ],
    operators: [
      { id: 'read', costs: { edge: 1 } },
      { id: 'work', costs: { edge: 9, fog: 5, cloud: 1 } },
      { id: 'store', costs: { cloud: 2 } },
    ],
    edges: [
      { from: 'read', to: 'work' },
      { from: 'work', to: 'store' },
    ],
  };
  edit(problem);
  return problem;
}

function limit(problem, capacities, loads) {
  problem.devices.forEach((device, index) => (device.capacity = capacities[index]));
  problem.operators.forEach((operator, index) => (operator.load = loads[index]));
}

describe('bad input', () => {
  it.each([
    [(p) => p.edges.push({ from: 'store', to: 'work' }), 'cycle: "work" -> "store" -> "work"'],
    [(p) => p.edges.push({ from: 'read', to: 'wrok' }), 'unknown operator "wrok"'],
    [(p) => p.edges.push(p.edges[0]), 'the edge from "read" to "work" is given twice'],
    [(p) => p.devices.push({ id: 'fog' }), 'device "fog" is given twice'],
    [(p) => (p.links[0].to = 'mist'), 'unknown device "mist"'],
    [(p) => (p.operators[1].costs.mist = 1), 'operator "work" names an unknown device "mist"'],
    [(p) => (p.operators[1].costs.fog = -1), 'the cost of operator "work" on "fog" is negative'],
    [(p) => (p.operators[1].costs.fog = null), 'the cost of operator "work" on "fog" must be a number'],
    [(p) => delete p.links[1].latency, 'the latency of the link from "fog" to "cloud" is missing'],
    [(p) => delete p.operators[1].costs, 'operator "work" has nowhere to run'],
    [(p) => p.links.pop(), 'the network is split: no route joins "edge" to "cloud"'],
    [(p) => (p.links = null), 'the network is split'],
    [(p) => (p.devices[0].capacty = 1), 'device "edge" has an unknown field "capacty"'],
    [(p) => (p.version = 2), 'the version must be 1'],
    [(p) => (p.operators = Array(501).fill({})), 'too many operators: 501, and the limit is 500'],
    [(p) => limit(p, [{ cpu: 1 }], [1]), 'the load of operator "read"'],
    [(p) => limit(p, [5, 5, 5], [1, 6]), 'operator "work" fits on none of its devices'],
    [(p) => limit(p, [5, 1, 5], [4, 4, 4]), '"read", "work", "store" need 12 load, and there is 11'],
    [(p) => limit(p, [5, 3, 5], [4, 4, 4]), /no placement fits.*device "\w+" \(with .*"work"/],
    [
      (p) => {
        p.links[1].bandwidth = 10;
        for (const edge of p.edges) Object.assign(edge, { bytes: 6, rate: 2 });
      },
      'the link from "fog" to "cloud" needs 12 bandwidth',
    ],
  ])('is named: %#, %s', (edit, message) => expect(() => solve(line(edit))).toThrow(message));

  it('includes options, changes and placements', () => {
    expect(() => solve(line(), { kappa: 0 })).toThrow('kappa must be above 0');
    expect(() => solve(line(), { aggregate: 'mean' })).toThrow('one of max, sum');
    const planner = new Planner();
    expect(() => planner.apply({ leave: 'fog' })).toThrow('no problem to change');
    planner.update(line());
    expect(() => planner.apply({ scale: 'wrok', by: 2 })).toThrow('unknown operator "wrok"');
    expect(() => planner.apply({ leave: 'edge' })).toThrow('"read" has nowhere to run');
    expect(() => planner.apply({ join: 'fog', links: [] })).toThrow('already there');
    expect(() => evaluate(line(), { read: 'fog' })).toThrow('operator "read" cannot run on "fog"');
    expect(() => evaluate(line(), { read: 'edge' })).toThrow('no device for operator "work"');
  });
});

describe('planning', () => {
  it('shrinks data before a narrow link', () => {
    const problem = line((p) => {
      p.links[1].bandwidth = 10;
      p.edges[0].bytes = 1_000;
      p.edges[1].bytes = 10;
    });
    expect(solve(problem)).toMatchObject({ cost: 21, placement: { work: 'fog' } });
  });

  it('reports the implementation that fits', () => {
    const problem = line((p) => {
      p.devices[2].capacity = { cpu: 1, ram: 100 };
      p.operators[1].configurations = [
        { device: 'cloud', implementation: 'exact', cost: 0.1, load: { cpu: 0.1, ram: 500 } },
        { device: 'cloud', implementation: 'sketch', cost: 0.5, load: { cpu: 0.5, ram: 1 } },
      ];
    });
    expect(solve(problem)).toMatchObject({ cost: 15.5, implementations: { work: 'sketch' } });
  });

  it('uses fewer devices when that costs no more', () => {
    const problem = line((p) => (p.operators[1].costs = { fog: 1, cloud: 1 }));
    expect(solve(problem).placement.work).toBe('cloud');
    expect(solve(problem, { heuristic: 'paper' }).placement.work).toBe('cloud');
  });

  it('keeps the plan in hand when another is only as good', () => {
    const planner = new Planner({ timeLimitMs: Infinity });
    expect(planner.update(line()).placement.work).toBe('cloud');
    expect(planner.update(line((p) => (p.operators[1].costs.edge = 1))).placement.work).toBe('cloud');
  });

  it('has baselines that follow their own rules and ignore processing costs', () => {
    const governed = (edit) => solve(line(edit), { algorithm: 'governor' });
    expect(governed()).toMatchObject({
      placement: { work: 'edge' },
      cost: 24,
      lowerBound: 16,
      optimal: false,
    });
    expect(governed((p) => (p.operators[1].blocking = true)).placement.work).toBe('cloud');
    expect(solve(line(), { algorithm: 'spring' }).placement.work).toBe('fog');
  });

  it('stops at each limit with a plan and a bound', () => {
    const problem = generate('etl', 'uniform', 31, 1);
    const best = solve(problem, { aggregate: 'sum' }).cost;
    const limits = {
      time: { timeLimitMs: 500 },
      memory: { memoryLimitMb: 0.5 },
      iterations: { iterationLimit: 300 },
    };
    for (const [stoppedBy, options] of Object.entries(limits)) {
      let ticks = 0;
      const settings = { timeLimitMs: Infinity, aggregate: 'sum', heuristic: 'paper', ...options };
      const found = new Planner(settings, { monotonic: () => ticks++ }).update(problem);
      expect(found).toMatchObject({ stoppedBy, optimal: false });
      expect(found.lowerBound).toBeLessThanOrEqual(best + 1e-9);
      expect(found.cost).toBeGreaterThanOrEqual(best - 1e-9);
    }
  });

  it('is greedy when kappa is 1%', () => {
    const problem = generate('etl', 'tree', 31, 1);
    expect(solve(problem, { heuristic: 'paper', kappa: 1 }).iterations).toBe(problem.operators.length + 1);
  });
});

describe('explaining', () => {
  const placement = { read: 'edge', work: 'fog', store: 'cloud' };

  it('gives arrivals, the critical path and what is over capacity', () => {
    const problem = line((p) => {
      limit(p, [undefined, 3], [0, 4]);
      p.edges.push({ from: 'read', to: 'store' });
    });
    expect(evaluate(problem, placement, { aggregate: 'sum' })).toMatchObject({
      cost: 33,
      arrivals: { read: 1, work: 8, store: 33 },
      criticalPath: ['read', 'work', 'store'],
      excess: [{ device: 'fog', resource: 'load', used: 4, capacity: 3 }],
    });
    expect(planAsText(problem, { placement })).toContain(
      'over capacity: fog needs 4 load, and has 3\ncost 20 (max)',
    );
    expect(planAsSvg(problem, { placement }).match(/class="edge[^"]*"/g)).toEqual([
      'class="edge critical"',
      'class="edge critical"',
      'class="edge"',
    ]);
  });

  it('treats any name as text', () => {
    const renamed = JSON.stringify(line())
      .replaceAll('"cloud"', '"__proto__"')
      .replaceAll('"work"', '"__proto__"')
      .replaceAll('"read"', '"<b>\\u001b"');
    const problem = JSON.parse(renamed);
    const found = solve(problem);
    expect(Object.entries(found.placement)).toContainEqual(['__proto__', '__proto__']);
    expect(planAsText(problem, found)).toContain('<b>\\x1b -> __proto__ -> store');
    expect(planAsSvg(problem, found)).toContain('&#60;b&#62;');
  });

  it('charts and tabulates benchmark results', () => {
    expect(markdownTable(['name', 'ms'], [['a|b', meanOf([1, 3])]])).toBe(
      '| name |    ms |\n| ---- | ----: |\n| a\\|b | 2 ± 1 |',
    );
    const series = [{ name: '<a>', values: [0, undefined, { y: 50, error: 60 }] }];
    for (const kind of ['line', 'bar']) {
      const svg = chartSvg({
        kind,
        title: 't',
        xLabel: 'x',
        yLabel: 'y',
        x: [1, 2, 4],
        series,
        logY: kind === 'bar',
      });
      expect(svg).toContain('&#60;a&#62;');
      expect(svg).not.toMatch(/NaN|Infinity/);
    }
  });
});
