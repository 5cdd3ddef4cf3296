// The parts of the page that need no browser.
import { describe, expect, it } from 'vitest';
import { bottleneckOf, flowOf, slowestPath, timeOf } from '../../../src/server/dashboard/page/flow.js';
import * as format from '../../../src/server/dashboard/page/format.js';
import { layOut } from '../../../src/server/dashboard/page/graph-layout.js';
import { smoother } from '../../../src/server/dashboard/page/smoothing.js';
import { edge, fleet, node, status, task } from './statuses.js';

describe('the flow', () => {
  it('joins the tasks of a step on a node, weighing their times by their rates', () => {
    const { boxes, arrows } = flowOf(status());
    expect(boxes.map(({ step, tasks }) => [step, tasks.length])).toEqual([
      ['sensors', 1],
      ['parse', 1],
      ['count', 2],
      ['out', 1],
    ]);
    expect(arrows[1]).toMatchObject({ rate: 10, transitMs: expect.closeTo(2) });
  });

  it('folds nodes that are alike, but not one that is down', () => {
    const given = fleet();
    given.nodes[3].state = 'down';
    expect(flowOf(given).places.map(({ label }) => label)).toEqual([
      'gateway-0 +27 more',
      'gateway-3',
      'server',
    ]);
  });

  it('moves the mark of the bottleneck only for a clear lead', () => {
    const flowAt = (...busy) =>
      flowOf(status({ tasks: busy.map((busy, index) => task(`${'ab'[index]}#0`, 'edge', { busy })) }));
    const { id, step } = bottleneckOf(flowAt(0.6, 0.1));
    expect(step).toBe('a');
    expect(bottleneckOf(flowAt(0.6, 0.65), id).step).toBe('a');
    expect(bottleneckOf(flowAt(0.8, 1), id).step).toBe('b');
    expect(bottleneckOf(flowAt(0.01, 0.3), id)).toBeUndefined();
  });

  it('follows the slowest branch that carries tuples', () => {
    const serviceMs = { in: 1, fast: 2, slow: 5, idle: 50, out: 1 };
    const tasks = Object.entries(serviceMs).map(([id, serviceMs]) =>
      task(id, 'edge', { serviceMs, waitMs: 0 }),
    );
    const edges = ['fast', 'slow', 'idle'].flatMap((id) => [
      edge('in', id),
      edge(id, 'out', { rate: id === 'idle' ? 0 : 1, transitMs: 3 }),
    ]);
    const path = slowestPath(flowOf(status({ tasks, edges })), 'out');
    expect(path.map(({ box }) => box.step)).toEqual(['in', 'slow', 'out']);
    expect(timeOf(path)).toBe(10);
  });

  it("counts neither the time before a buffer twice, nor a sink's wait for its acknowledgement", () => {
    const tasks = [
      task('in', 'edge', { kind: 'source', waitMs: 100, serviceMs: 0 }),
      task('kept', 'edge', { kind: 'buffer', waitMs: 900, serviceMs: 0, inputRate: 0 }),
      task('out', 'edge', { kind: 'sink', waitMs: 1, serviceMs: 40 }),
    ];
    const flow = flowOf(status({ tasks, edges: [edge('in', 'kept'), edge('kept', 'out')] }));
    expect(timeOf(slowestPath(flow, 'out'))).toBe(901);
  });
});

describe('the layout', () => {
  const isFinitePoint = ({ x, y }) => Number.isFinite(x + y);

  it.each([
    [1200, 'x'],
    [300, 'y'],
  ])('frames each node in %i pixels, one after the other along %s', (room, along) => {
    const flow = flowOf(status());
    const { frames } = layOut(flow, room, () => 60);
    const [first, second] = flow.places.map(({ id }) => frames.get(id)[along]);
    expect(first).toBeLessThan(second);
  });

  it.each([60, 120, 200])('finds room for each of %i steps that are scattered over 30 nodes', (length) => {
    const nodes = Array.from({ length: 30 }, (_, index) => node(`n${index}`));
    const tasks = Array.from({ length }, (_, index) =>
      task(`s${index}#0`, index === 9 ? null : `n${Math.floor(index / 3) % 30}`),
    );
    const edges = tasks.slice(1).map(({ id }, index) => edge(tasks[Math.floor(index / 2)].id, id));
    const flow = flowOf(status({ nodes, tasks, edges }));
    const { frames, routes } = layOut(flow, 1200, () => 60);
    const spots = flow.boxes.map(({ id }) => frames.get(id));
    expect([...spots, ...routes.values()].every(isFinitePoint)).toBe(true);
    expect(new Set(spots.map(({ x, y }) => `${x} ${y}`)).size).toBe(length);
  });
});

it('smooths a step that works in bursts, and forgets old bursts', () => {
  const smoothed = smoother();
  const at = (time, inputRate) =>
    smoothed(status({ time, tasks: [task('plot#0', 'edge', { inputRate })] })).tasks[0].inputRate;
  at(0, 6);
  expect(at(1_000, 0)).toBe(3);
  expect(at(60_000, 0)).toBe(0);
});

it('keeps the edges into a task that has stopped reporting', () => {
  const smoothed = smoother();
  const [first, ...rest] = status().edges;
  smoothed(status());
  smoothed(status({ edges: rest }));
  expect(smoothed(status({ time: 0, edges: rest })).edges).toEqual([...rest, { ...first, rate: 0 }]);
});

it.each([
  ['duration', null, '–'],
  ['duration', 0.012, '12 µs'],
  ['duration', 0.456, '0.46 ms'],
  ['duration', 999.9, '1 s'],
  ['duration', 7_500_000, '2 h 5 min'],
  ['rate', 0.2, '0.2/s'],
  ['rate', 12_345, '12.3k/s'],
  ['size', 1023, '0.999 KiB'],
  ['percent', 0.001, '<1%'],
  ['moment', 1e18, '–'],
  ['quantity', 1013.25, '1,013.25'],
  ['quantity', 1_800_000_000_123, '1,800,000,000,123'],
  ['quantity', 1e21, '1.00e+21'],
  ['payload', Buffer.from('5 °C €').subarray(0, -1).toString('base64'), '5 °C '],
  ['payload', 'AP8=', '00 ff'],
])('writes the %s %j as %j', (kind, value, text) => {
  expect(format[kind](value)).toBe(text);
});
