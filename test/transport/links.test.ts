import { expect, test } from 'vitest';
import { Endpoint } from '../../src/transport/endpoint.js';
import { inProcessBus } from '../../src/transport/in-process-bus.js';
import { pathsFrom } from '../../src/transport/links.js';
import { LinkProbe } from '../../src/transport/probe.js';
import { LinkShaper, ShapedSender } from '../../src/transport/shaper.js';
import { virtualTime } from '../coordinator/placement/stage.js';

function shaped(links) {
  const { scheduler, clock } = virtualTime();
  const bus = inProcessBus(clock);
  const shaper = new LinkShaper(clock);
  shaper.setLinks(links);
  const [a, b] = ['a', 'b'].map((id) => {
    const sender = new ShapedSender(
      (...message) => shaper.carry(id, ...message),
      (topic) => topic.split('/').at(-1),
    );
    const self = { address: id, incarnation: id.repeat(8) };
    const endpoint = new Endpoint(self, Buffer.alloc(32), clock, sender.around(bus));
    return { shaper, self, endpoint, probe: new LinkProbe(endpoint) };
  });
  const settled = (promise) => scheduler.run(120_000).then(() => promise);
  return { a, b, scheduler, settled };
}

test('a way is the link between two nodes, or else their quickest chain of links', () => {
  const links = [
    { from: 'edge', to: 'fog', delayMs: 5, mbps: 50 },
    { from: 'cloud', to: 'fog', delayMs: 20, mbps: 10 },
  ];
  expect(pathsFrom('edge', links).get('cloud')).toMatchObject({
    delayMs: 25,
    mbps: 10,
    hops: [{ to: 'fog' }, { to: 'cloud' }],
  });
  const direct = [...links, { from: 'cloud', to: 'edge', delayMs: 90 }];
  expect(pathsFrom('edge', direct).get('cloud')).toMatchObject({
    delayMs: 90,
    mbps: Infinity,
    hops: [{ to: 'cloud' }],
  });
  expect(pathsFrom('apart', links).size).toBe(0);
});

test.each([0.256, 2, 40])('probes find the delay and bandwidth of a link of %f Mbit/s', async (mbps) => {
  const { a, b, settled } = shaped([{ from: 'b', to: 'a', delayMs: 150, mbps }]);
  expect(await settled(a.probe.delayTo(b.self, 3))).toBeCloseTo(150, -1);
  expect((await settled(a.probe.bandwidthTo(b.self))) / mbps).toBeCloseTo(1, 1);
  // Under a second of the link's time.
  expect(a.endpoint.traffic.get('b').bytes).toBeLessThan(mbps * 125_000);
});

test('a free link has no limit, and a silent peer no measure', async () => {
  const { a, b, settled } = shaped([]);
  expect(await settled(a.probe.bandwidthTo(b.self))).toBe(Infinity);
  expect(await settled(a.probe.delayTo({ address: 'gone', incarnation: 'gonegone' }, 2))).toBeNull();
});

test('messages keep their order when a link gets quicker', async () => {
  const { a, b, scheduler } = shaped([{ from: 'a', to: 'b', delayMs: 100 }]);
  const arrivals = [];
  b.endpoint.bind('note', (note) => arrivals.push([note, scheduler.now]));
  a.endpoint.send(b.self, 'note', 1);
  a.shaper.setLinks([]);
  a.endpoint.send(b.self, 'note', 2);
  await scheduler.run(200);
  a.endpoint.send(b.self, 'note', 3);
  await scheduler.run(1);
  expect(arrivals).toEqual([
    [1, 100],
    [2, 100],
    [3, 200],
  ]);
});

test('all that cross a link share it, and each direction has its own bandwidth', async () => {
  const { scheduler, clock } = virtualTime();
  const shaper = new LinkShaper(clock);
  shaper.setLinks([
    { from: 'edge', to: 'fog', delayMs: 5, mbps: 80 },
    { from: 'fog', to: 'cloud', delayMs: 20, mbps: 8 },
  ]);
  const arrivals = {};
  for (const [from, to] of [
    ['edge', 'cloud'],
    ['fog', 'cloud'],
    ['cloud', 'edge'],
  ])
    shaper.carry(from, to, 100_000, () => (arrivals[from] = scheduler.now));
  await scheduler.run(1_000);
  expect(arrivals).toEqual({ fog: 120, edge: 220, cloud: 125 });
});
