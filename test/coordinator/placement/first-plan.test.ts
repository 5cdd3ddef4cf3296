import { describe, expect, test } from 'vitest';
import { defineOperator, topology } from '../../../src/index.js';
import { evaluate, plan } from '../../../src/planner-service/index.js';
import { profile, same, sink, source, staged } from './stage.js';

const chain = ({ from = 'edge', to = 'cloud', parallelism = 1, operator = same } = {}) =>
  topology('chain', (t) =>
    t
      .source('in', source, { on: from })
      .pipe('a', operator, { parallelism })
      .pipe('b', same)
      .sink('out', sink, { on: to }),
  );
const anywhere = (options) => chain({ from: 'any', to: 'any', ...options });
const alike = (count, more) =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`n${i + 1}`, { tags: ['any'], ...more }]));
const nodesOf = ({ placement }) => new Set([...placement.locations.values()].map(({ node }) => node));
const threeTiers = () => ({ edge: { leg: 20 }, fog: { leg: 5 }, cloud: {} });

describe('where tasks go', () => {
  test('the stream crosses the network once, where it is thinnest', async () => {
    for (const [bytes, expected] of [
      [{ a: 10, b: 5_000 }, ['edge', 'cloud']],
      [{ a: 5_000, b: 10 }, ['edge', 'edge']],
      [{ a: 5_000, b: 5_000 }, ['cloud', 'cloud']],
    ]) {
      const usual = { a: profile(0.1, { outputBytes: bytes.a }), b: profile(0.1, { outputBytes: bytes.b }) };
      const stage = await staged(chain(), { nodes: threeTiers(), profiles: { usual } });
      expect([stage.nodeOf('a'), stage.nodeOf('b')]).toEqual(expected);
      expect(stage.placement.predicted.get('out')).toBeCloseTo(20.4, 0);
    }
  });

  test('the locations are the optimum of the problem that the run would save', async () => {
    const profiles = { slow: { a: profile(9), b: profile(1) }, usual: { a: profile(2), b: profile(3) } };
    const stage = await staged(chain(), {
      nodes: { ...threeTiers(), edge: { leg: 20, type: 'slow' } },
      profiles,
    });
    const saved = JSON.parse(JSON.stringify(stage.placer.problem()));
    const locations = Object.fromEntries(
      [...stage.placement.locations].map(([task, { node }]) => [task, node]),
    );
    expect(locations).toEqual(plan(saved, { aggregate: 'sum', algorithm: 'exhaustive' }).placement);
    expect(stage.nodeOf('a')).toBe('cloud');
    expect(stage.placement.plan).toMatchObject({ algorithm: 'dagstar', iterations: stage.plan.iterations });
    expect(stage.placement.plan.cost).toBeCloseTo(evaluate(saved, locations).cost, 1);
  });

  test('the way that a broadcast model takes is no part of a latency', async () => {
    const scored = topology('scored', (t) => {
      const models = t.source('models', source, { on: 'edge' }).buffer('kept').broadcast();
      t.source('in', source, { on: 'edge' }).merge(models).pipe('a', same).sink('out', sink);
    });
    const stage = await staged(scored, { nodes: threeTiers(), profiles: { usual: { a: profile(0.1) } } });
    expect(stage.placement.predicted.get('out')).toBeLessThan(1);
  });

  test('a sink off the critical path stays by its input, and a buffer adds half a checkpoint', async () => {
    const forked = topology('forked', (t) => {
      const rows = t.source('in', source, { on: 'edge' });
      rows.pipe('a', same).sink('live', sink);
      rows.buffer('held', { on: 'edge' }).pipe('b', same).sink('stored', sink, { on: 'cloud' });
    });
    const stage = await staged(forked, { nodes: threeTiers() });
    expect([stage.nodeOf('a'), stage.nodeOf('live')]).toEqual(['edge', 'edge']);
    expect(stage.placement.predicted.get('live')).toBeLessThan(1);
    expect(stage.placement.predicted.get('stored')).toBeCloseTo(520, -1);

    stage.standalone.add('held');
    await stage.place();
    expect(stage.placement.predicted.get('stored')).toBeCloseTo(1_520, -1);
  });

  test('a slow link is not dodged through a node that runs nothing', async () => {
    const links = [{ from: 'edge', to: 'cloud', delayMs: 80 }];
    const direct = topology('direct', (t) =>
      t.source('in', source, { on: 'edge' }).sink('out', sink, { on: 'cloud' }),
    );
    const nodes = { edge: { local: true }, fog: { local: true }, cloud: { local: true } };
    const stage = await staged(direct, { nodes, links });
    const problem = stage.placer.problem();
    expect(evaluate(problem, plan(problem).placement).cost).toBeCloseTo(80, 0);
  });

  test('it takes the quicker implementation, but none whose penalty or finality outweighs that', async () => {
    const build = () => same;
    const operator = defineOperator('pick', {
      implementations: {
        first: build,
        quick: build,
        rough: { build, penaltyMs: 9 },
        final: { build, irreversible: true },
      },
    });
    const a = { first: profile(5), quick: profile(2), rough: profile(1), final: profile(0.1) };
    const stage = await staged(chain({ operator }), { nodes: threeTiers(), profiles: { usual: { a } } });
    expect(stage.placement.locations.get('a#0').implementation).toBe('quick');
  });

  test.each(['exhaustive', 'spring', 'governor', 'round-robin'])('%s respects tags', async (algorithm) => {
    const stage = await staged(chain(), { nodes: threeTiers(), algorithm });
    expect([stage.nodeOf('in'), stage.nodeOf('out')]).toEqual(['edge', 'cloud']);
    expect(stage.placement.plan.algorithm).toBe(algorithm);
    expect(stage.notices).toEqual([]);
    if (algorithm === 'round-robin') expect([stage.nodeOf('a'), stage.nodeOf('b')]).toEqual(['edge', 'fog']);
  });
});

describe('capacity', () => {
  const loaded = (expectedRate, nodes, parallelism = 4) =>
    staged(anywhere({ parallelism }), { nodes, expectedRate, profiles: { usual: { a: profile(2) } } });
  const counts = (stage) => {
    const nodes = [0, 1, 2, 3].map((i) => stage.nodeOf(`a#${i}`));
    return [...new Set(nodes)].map((node) => nodes.filter((each) => each === node).length).sort();
  };

  test('work stays together on one machine while one main thread can carry it, and spreads when it cannot', async () => {
    expect(nodesOf(await loaded(300, alike(4, { local: true }))).size).toBe(1);
    expect(counts(await loaded(1_200, alike(4)))).toEqual([1, 1, 1, 1]);
  });

  test('work spreads to near nodes to shorten its queue, and not to far ones', async () => {
    expect(nodesOf(await loaded(400, alike(4))).size).toBeGreaterThan(1);
    expect(nodesOf(await loaded(400, alike(4, { leg: 30 }))).size).toBe(1);
  });

  test('with too little room, the overload is shared out', async () => {
    const stage = await loaded(20_000, alike(2));
    expect(counts(stage)).toEqual([2, 2]);
    expect(stage.notices).toEqual([]);
  });

  test('local nodes on one core gain nothing by spreading', async () => {
    expect(nodesOf(await loaded(1_200, alike(4, { local: true, cores: 1 }))).size).toBe(1);
  });

  test('memory spreads work too', async () => {
    const big = profile(0.1, { ramBytes: 600 * 2 ** 20 });
    const stage = await staged(anywhere(), { nodes: alike(2), profiles: { usual: { a: big, b: big } } });
    expect(stage.nodeOf('a')).not.toBe(stage.nodeOf('b'));
  });

  test('a link that is too narrow gets the least traffic, even from a slower node', async () => {
    const thinning = (ms) => ({ a: profile(ms, { selectivity: 0.5 }) });
    const stage = await staged(chain(), {
      nodes: { edge: { type: 'slow', local: true }, cloud: { local: true } },
      links: [{ from: 'edge', to: 'cloud', mbps: 0.008 }],
      profiles: { slow: thinning(5), usual: thinning(0.1) },
      expectedRate: 100,
    });
    expect(stage.nodeOf('a')).toBe('edge');
  });
});

describe('links that are shared', () => {
  const nodes = () => ({ edge: { local: true }, fog: { local: true }, cloud: { local: true } });
  const links = [
    { from: 'edge', to: 'fog', delayMs: 5, mbps: 50 },
    { from: 'fog', to: 'cloud', delayMs: 25, mbps: 10 },
  ];
  const frames = (outputBytes) => profile(1, { outputBytes });
  const cameras = (operator) =>
    topology('cameras', (t) =>
      t
        .source('in', source, { on: 'edge' })
        .pipe('a', operator, { parallelism: 2, on: 'edge' })
        .pipe('b', same, { parallelism: 2 })
        .sink('out', sink, { on: 'cloud' }),
    );

  test('a detour adds no bandwidth, so the overload is named and no task goes round', async () => {
    const profiles = { usual: { a: frames(100_000), b: frames(100_000) } };
    const stage = await staged(cameras(same), { nodes: nodes(), links, profiles, expectedRate: 18 });
    expect(stage.placer.overloads).toMatchObject([
      { kind: 'link', name: 'the link from fog to cloud', share: expect.closeTo(1.44) },
    ]);
    expect(nodesOf(stage)).not.toContain('fog');
  });

  test('an implementation with less output relieves a link, also after a step that keeps the size', async () => {
    const operator = defineOperator('codec', { implementations: { big: () => same, small: () => same } });
    const a = { big: frames(100_000), small: profile(5, { outputBytes: 40_000 }) };
    const profiles = { usual: { a, b: frames(99_000) } };
    const stage = await staged(cameras(operator), { nodes: nodes(), links, profiles, expectedRate: 18 });
    expect(stage.placement.locations.get('a#1').implementation).toBe('small');
    expect([stage.nodeOf('b'), stage.placer.overloads]).toEqual(['edge', []]);
  });
});

test('a path counts by its rate', async () => {
  const merged = (rare) =>
    topology('merged', (t) => {
      const from = (node) => t.source(`${node}In`, source, { on: node }).pipe(node, same, { on: node });
      from('left').merge(from('right')).sink(`${rare}IsRare`, sink);
    });
  for (const [rare, busy] of [
    ['left', 'right'],
    ['right', 'left'],
  ]) {
    const profiles = { usual: { [rare]: profile(0.1, { selectivity: 0.01, outputBytes: 50_000 }) } };
    const stage = await staged(merged(rare), { nodes: { left: { leg: 10 }, right: { leg: 10 } }, profiles });
    expect(stage.plan.placement[`${rare}IsRare#0`]).toBe(busy);
  }
});

describe('effort', () => {
  test('one node needs no planner, no profile and no probe', async () => {
    const stage = await staged(anywhere(), { nodes: alike(1) });
    await stage.run(60_000);
    expect([stage.solves, stage.calls]).toEqual([0, []]);
    expect(stage.placement.predicted.get('out')).toBeGreaterThan(0);
  });

  test('each type of device is asked once, and one that never answers holds nothing up', async () => {
    const stage = await staged(chain(), { nodes: { ...threeTiers(), gpu: { type: 'other', silent: true } } });
    await stage.leave('fog');
    expect(stage.calls.filter(([, method]) => method === 'costs').map(([node]) => node)).toEqual([
      'edge',
      'gpu',
    ]);
  });

  test('a thousand gateways make a small problem', async () => {
    const fleet = topology('fleet', (t) =>
      t
        .source('in', source, { onEach: 'gateway' })
        .pipe('a', same, { onEach: 'gateway' })
        .pipe('b', same)
        .sink('out', sink, { on: 'server' }),
    );
    const gateways = Array.from({ length: 1_000 }, (_, i) => [`g${i}`, { tags: ['gateway'], leg: 30 }]);
    const stage = await staged(fleet, { nodes: { ...Object.fromEntries(gateways), server: {} } });
    expect(stage.problem.operators.length).toBeLessThan(60);
    expect(stage.problem.devices.length).toBeLessThan(30);
    expect([stage.nodeOf('a@g777'), stage.nodeOf('b'), stage.notices]).toEqual(['g777', 'server', []]);
  });

  test('probes are rare while no input flows', async () => {
    const stage = await staged(chain(), { nodes: threeTiers() });
    await stage.run(10_000);
    stage.calls = [];
    await stage.run(600_000);
    expect(stage.calls.length).toBeLessThanOrEqual(6 * 10);
  });
});
