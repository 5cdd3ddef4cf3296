import { describe, expect, test } from 'vitest';
import { defineOperator, topology } from '../../../src/index.js';
import { seededRandom } from '../../../src/platform/random.js';
import { profile, same, sink, source, staged } from './stage.js';

const offloaded = topology('offloaded', (t) =>
  t
    .source('in', source, { on: 'edge' })
    .pipe('a', same, { on: 'worker' })
    .pipe('b', same, { on: 'worker' })
    .sink('out', sink, { on: 'worker' }),
);
const worker = (leg, more) => ({ tags: ['worker'], leg, ...more });

async function running({ near = 10, far = 40, ...options } = {}) {
  const stage = await staged(offloaded, {
    nodes: { edge: {}, near: worker(near), far: worker(far) },
    ...options,
  });
  stage.live = { rate: 100 };
  await stage.run(15_000);
  expect([stage.nodeOf('a'), stage.moves]).toEqual(['near', []]);
  return stage;
}

describe('tasks move, once and with a reason', () => {
  test('when a link slows tenfold', async () => {
    const stage = await running();
    stage.nodes.near.leg = 100;
    await stage.run(10_000);
    expect(['a', 'b', 'out'].map((step) => stage.nodeOf(step))).toEqual(['far', 'far', 'far']);
    await stage.run(320_000);
    expect(stage.moves).toEqual([
      expect.stringMatching(/near.* went from 10.* ms to 100 ms.*latency falls from 100 ms to 40/),
    ]);
    expect(stage.placement.predicted.get('out')).toBeCloseTo(40, 0);
  });

  test('at once when their node leaves, and back when it returns', async () => {
    const stage = await running();
    await stage.leave('near');
    expect([stage.nodeOf('a'), stage.moves]).toEqual(['far', ['node near has left']]);
    await stage.run(5_000);
    await stage.join('near', worker(10));
    await stage.run(10_000);
    expect([stage.nodeOf('a'), stage.moves.length]).toEqual(['near', 2]);
  });

  test('when a better node joins', async () => {
    const stage = await running();
    await stage.join('next', worker(1));
    await stage.run(10_000);
    expect([stage.nodeOf('a'), stage.moves]).toEqual([
      'next',
      [expect.stringContaining('node next has joined')],
    ]);
  });

  test('when a cost grows tenfold, to a type of device that is quicker at it', async () => {
    const nodes = { edge: {}, near: worker(10), far: worker(20, { type: 'quick' }) };
    const stage = await staged(offloaded, {
      nodes,
      profiles: { usual: { a: profile(2) }, quick: { a: profile(0.2) } },
    });
    stage.live = { rate: 5, ms: { a: 2 } };
    await stage.run(15_000);
    stage.live.ms.a = 60;
    await stage.run(7_000);
    expect([stage.nodeOf('a'), stage.moves]).toEqual([
      'far',
      [expect.stringContaining('cost of a#0 went from 2 ms to 60')],
    ]);
  });

  test('when the rate outgrows a node', async () => {
    const stage = await running();
    stage.live = { rate: 600, ms: { a: 1, b: 1 } };
    await stage.run(10_000);
    expect(stage.nodeOf('a')).not.toBe(stage.nodeOf('b'));
    expect(stage.moves).toEqual([expect.stringContaining('the highest load falls')]);
  });

  test('when other programs leave their node no selection that fits', async () => {
    const stage = await running();
    stage.live = { rate: 600, ms: { a: 1 } };
    await stage.run(20_000);
    stage.members.get('near').report = { overloaded: true, cpu: { own: 15, others: 84 } };
    await stage.run(10_000);
    expect([stage.nodeOf('a'), stage.moves]).toEqual(['far', [expect.stringContaining('no selection fits')]]);
  });

  test('off a node that is being drained', async () => {
    const stage = await running();
    stage.placer.drain('near');
    await stage.run(60_000);
    expect([stage.nodeOf('a'), stage.moves]).toEqual(['far', ['node near is leaving']]);
  });
});

describe('tasks stay', () => {
  test('when the gain is too small to repay the pause', async () => {
    const stage = await running();
    await stage.join('next', worker(9.5));
    await stage.run(400_000);
    expect(stage.moves).toEqual([]);
  });

  test('with re-planning off, until their node leaves', async () => {
    const stage = await running({ replan: false });
    stage.nodes.near.leg = 500;
    await stage.run(60_000);
    expect(stage.moves).toEqual([]);
    await stage.leave('near');
    expect(stage.nodeOf('a')).toBe('far');
  });

  test('through noisy probes and bursts of cost', async () => {
    const stage = await running({ far: 11 });
    const random = seededRandom(1);
    stage.noise = () => (random() < 0.1 ? 300 * random() : 3 * random());
    for (let second = 0; second < 600; second++) {
      stage.live.ms = { a: second % 5 === 0 ? 50 : 0.1 };
      await stage.run(1_000);
    }
    expect(stage.moves).toEqual([]);
  });

  test('between equal nodes on a machine so busy that every probe is late', async () => {
    const stage = await running({ near: 1, far: 1 });
    const random = seededRandom(2);
    stage.noise = () => 60 * random();
    await stage.run(120_000);
    expect(stage.moves).toEqual([]);
  });

  test('among local nodes, whatever other programs and probes say', async () => {
    const local = (leg) => worker(leg, { local: true });
    const stage = await staged(offloaded, { nodes: { edge: { local: true }, one: local(1), two: local(1) } });
    const node = stage.nodeOf('a');
    stage.live = { rate: 600, ms: { a: 1 } };
    stage.nodes[node].leg = 90;
    stage.members.get(node).report = { overloaded: true, cpu: { own: 15, others: 85 } };
    await stage.run(320_000);
    expect(stage.moves).toEqual([]);
  });

  test('longer and longer, while a link keeps changing', async () => {
    const stage = await running();
    for (let turn = 0; turn < 120; turn++) {
      stage.nodes.near.leg = turn % 2 ? 10 : 100;
      await stage.run(15_000);
    }
    expect(stage.moves.length).toBeGreaterThan(1);
    expect(stage.moves.length).toBeLessThan(15);
  });
});

describe('costs that swing', () => {
  const [HEAVY, LIGHT] = [
    { a: 1, b: 1 },
    { a: 0.05, b: 0.05 },
  ];

  /** Loads that need two nodes and loads that fit one, in turn. Gives the second of each move. */
  async function swing(stage, seconds) {
    const movedAt = [];
    for (let second = 0; second < seconds; second++) {
      stage.live = { rate: 600, ms: second % 24 < 12 ? HEAVY : LIGHT };
      await stage.run(1_000);
      if (stage.moves.length > movedAt.length) movedAt.push(second);
    }
    return movedAt;
  }

  test('move nothing until input has flowed for a while', async () => {
    const stage = await staged(offloaded, { nodes: { edge: {}, near: worker(10), far: worker(40) } });
    await stage.run(60_000);
    stage.live = { rate: 600, ms: HEAVY };
    await stage.run(14_000);
    expect(stage.moves).toEqual([]);
    await stage.run(6_000);
    expect(stage.moves).toEqual([expect.stringContaining('the highest load falls')]);
  });

  test('wait twice as long for each move', async () => {
    const movedAt = await swing(await running(), 600);
    expect(movedAt.length).toBeGreaterThan(3);
    for (const [i, at] of movedAt.slice(1).entries())
      expect(at - movedAt[i]).toBeGreaterThanOrEqual(30 * 2 ** i);
  });

  test.each([
    ['a link that slows', (stage) => (stage.nodes.near.leg = 100), 'far'],
    ['a better node', (stage) => stage.join('next', worker(1)), 'next'],
  ])('do not delay the answer to %s', async (_, change, node) => {
    const stage = await running();
    await swing(stage, 300);
    stage.live.ms = LIGHT;
    await stage.run(8_000);
    await change(stage);
    await stage.run(10_000);
    expect(['a', 'b', 'out'].map((step) => stage.nodeOf(step))).toEqual([node, node, node]);
  });

  test('spread work over a busy machine once, and its late probes do not gather it again', async () => {
    const local = worker(15, { local: true });
    const stage = await staged(offloaded, {
      nodes: { edge: { local: true, leg: 15 }, one: local, two: local },
    });
    await swing(stage, 600);
    expect(stage.moves).toEqual([expect.stringContaining('the highest load falls')]);
  });
});

describe('the prediction', () => {
  test("counts the engine's own work in the queue for a main thread", async () => {
    const predictedAt = async (busy) => {
      const stage = await running({ replan: false });
      const random = { arrivalVariability: 1 };
      stage.live = { rate: 100, ms: { a: 8 }, busy, more: { 'a#0': random } };
      await stage.run(60_000);
      return stage.placement.predicted.get('out');
    };
    // The link's 10 ms, and the median times in M/D/1 queues of 8 ms at 80% and of 9 ms at 90%.
    expect((await predictedAt({ near: 0.8 })) / (10 + 18)).toBeCloseTo(1, 1);
    expect((await predictedAt({ near: 0.9 })) / (10 + 36)).toBeCloseTo(1, 1);
  });

  test('lets the answer to a short call find the thread free between paced inputs', async () => {
    const stage = await running({ replan: false });
    stage.live = { rate: 10, ms: { b: 60 }, more: { 'a#0': { serviceMs: 8, concurrency: 4 } } };
    await stage.run(60_000);
    expect(stage.placement.predicted.get('out')).toBeCloseTo(10 + 8 + 60, -0.5);
  });
});

test('the locations of removed instances and of the copies on nodes that have left are forgotten', async () => {
  const fleet = topology('fleet', (t) =>
    t.source('in', source, { onEach: 'gateway' }).pipe('a', same).sink('out', sink),
  );
  const stage = await staged(fleet, { nodes: { g1: { tags: ['gateway'] }, g2: { tags: ['gateway'] } } });
  stage.parallelism.a = 3;
  await stage.place();
  stage.parallelism.a = 1;
  await stage.leave('g2');
  expect([...stage.placer.locations.keys()].sort()).toEqual(['a#0', 'in@g1#0', 'out#0']);
});

describe('overloads', () => {
  const named = ({ placer }) => placer.overloads.map(({ name }) => name);
  const lookup = { serviceMs: 20, concurrency: 1, arrivalVariability: 1 };

  test('of calls in flight are named within 4 s, and move nothing', async () => {
    const stage = await running();
    stage.live = { rate: 42, more: { 'a#0': lookup } };
    await stage.run(30_000);
    // The link's 10 ms, and the median time in an M/D/1 queue.
    expect(stage.placement.predicted.get('out') / (10 + 54)).toBeCloseTo(1, 1);
    expect(named(stage)).toEqual([]);
    stage.live.rate = 70;
    await stage.run(4_000);
    expect(named(stage)).toEqual(['task a#0']);
    await stage.run(60_000);
    expect(stage.moves).toEqual([]);
  });

  test('name the instance that has the hot key', async () => {
    const stage = await running();
    stage.parallelism.a = 2;
    await stage.place();
    stage.live = {
      rate: 80,
      more: { 'a#0': { ...lookup, inputRate: 10 }, 'a#1': { ...lookup, inputRate: 50 } },
    };
    await stage.run(5_000);
    expect(named(stage)).toEqual(['task a#1']);
  });

  test('of a main thread send a new instance to another node', async () => {
    const stage = await running({ replan: false });
    stage.live = { rate: 600, ms: { a: 2 } };
    await stage.run(5_000);
    stage.parallelism.a = 2;
    await stage.place();
    expect([stage.nodeOf('a#0'), stage.nodeOf('a#1')]).toEqual(['near', 'far']);
  });

  test('are left to the node for a while, if it has an implementation that fits', async () => {
    const operator = defineOperator('pick', {
      implementations: { rxjs: () => same, light: { build: () => same, penaltyMs: 500 } },
    });
    const pick = topology('pick', (t) =>
      t
        .source('in', source, { on: 'edge' })
        .pipe('a', operator, { on: 'worker' })
        .pipe('b', same, { on: 'worker' })
        .sink('out', sink, { on: 'worker' }),
    );
    const profiles = { usual: { a: { rxjs: profile(1), light: profile(0.1) }, b: profile(1) } };
    const stage = await staged(pick, { nodes: { edge: {}, near: worker(10), far: worker(40) }, profiles });
    stage.live = { rate: 100, ms: { a: 1, b: 1 } };
    await stage.run(30_000);
    stage.live.rate = 600;
    await stage.run(10_000);
    expect([named(stage), stage.moves]).toEqual([['the main thread of node near'], []]);
  });

  test('leave no detour behind', async () => {
    const local = { local: true, tags: ['worker'] };
    const stage = await staged(offloaded, { nodes: { edge: local, other: local } });
    stage.live = { rate: 600, ms: { a: 1, b: 1 } };
    await stage.run(30_000);
    expect(stage.nodeOf('a')).not.toBe(stage.nodeOf('b'));
    stage.live.rate = 100;
    await stage.run(60_000);
    expect(['a', 'b', 'out'].map((step) => stage.nodeOf(step))).toEqual(['edge', 'edge', 'edge']);
    expect(stage.moves.at(-1)).toContain('a detour is no longer needed');
  });

  test('of a link are not taken for distance', async () => {
    const stage = await staged(offloaded, { nodes: { edge: { leg: 10 }, near: worker(0) } });
    stage.live = { rate: 100 };
    await stage.run(15_000);
    const estimate = { mbps: 0.05, sentMbps: 0.05, delayMs: 10, saturated: true };
    stage.members.get('edge').report = { links: [['near', estimate]] };
    await stage.run(1_000);
    stage.nodes.edge.leg = 367;
    await stage.run(30_000);
    expect(named(stage)).toEqual(['the uplink of node edge']);
    expect(stage.placer.problem().links).toContainEqual({
      from: 'edge',
      to: '(broker)',
      latency: 10,
      bandwidth: 6.25,
    });
  });
});

describe('pins', () => {
  test('hold a task against the planner, follow edits, and give way while their node is down', async () => {
    const stage = await running();
    stage.placer.pin(new Map([['out', 'far']]));
    await stage.run(60_000);
    expect([stage.nodeOf('out'), stage.moves[0]]).toEqual(['far', 'the placement file says so']);
    await stage.leave('far');
    expect(stage.nodeOf('out')).toBe('near');
    await stage.join('far', worker(40));
    expect(stage.nodeOf('out')).toBe('far');
  });

  test('are refused where the task may not run', async () => {
    const stage = await running();
    expect(() => stage.placer.pin(new Map([['a#0', 'edge']]))).toThrow(
      'a#0 cannot be placed on edge: it can run only on near, far',
    );
    await expect(running({ pins: new Map([['in', 'far']]) })).rejects.toThrow(
      'it stays with its log, on edge',
    );
  });
});
