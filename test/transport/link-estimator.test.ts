// All times here are simulated. The link is a token bucket in front of a delay, which the endpoints are not told about.
import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../src/platform/random.js';
import { Endpoint } from '../../src/transport/endpoint.js';
import { inProcessBus } from '../../src/transport/in-process-bus.js';
import { StreamReceiver, StreamSender } from '../../src/transport/stream.js';
import { KEY, simulated } from '../support/in-process/simulated.js';

function setUp(settings, flowCount = 6) {
  const { scheduler, clock } = simulated();
  const path = { delayMs: 10, burstBytes: 0, jitterMs: 0, stallMs: 0, ...settings };
  const [bus, random] = [inProcessBus(clock), seededRandom(1)];
  function endpoint(address, mbpsOf, aheadMs) {
    let [freeAt, lastAt] = [-Infinity, 0];
    const open = (listener) => {
      const inner = bus(listener);
      function publish(topic, bytes) {
        const [now, perMs] = [clock.monotonic(), 125 * mbpsOf()];
        freeAt = Math.max(freeAt, now - path.burstBytes / perMs) + bytes.length / perMs;
        [freeAt, path.stallMs] = address === 'a' ? [freeAt + path.stallMs, 0] : [freeAt, path.stallMs];
        lastAt = Math.max(lastAt + 1e-6, Math.max(now, freeAt) + path.delayMs + random() * path.jitterMs);
        clock.after(lastAt - now, () => inner.publish(topic, bytes));
      }
      return { connected: true, publish };
    };
    const monotonic = () => clock.monotonic() + aheadMs;
    const idleMs = () => (path.isReceiverBusy && aheadMs > 0 ? 0 : monotonic());
    const own = { ...clock, monotonic, idleMs };
    return new Endpoint({ address, incarnation: address.repeat(8) }, KEY, own, open);
  }
  const [a, b] = [endpoint('a', () => path.mbps, 0), endpoint('b', () => Infinity, 123_456)];

  const flows = Array.from({ length: flowCount }, (_, n) => {
    const flow = { queuedBytes: 0, sizes: [], receiver: new StreamReceiver(b, a.self, `${n}`, () => {}) };
    const next = () => {
      const size = flow.sizes.shift();
      flow.queuedBytes -= size ?? 0;
      return size && { bytes: new Uint8Array(size) };
    };
    return Object.assign(flow, {
      stream: new StreamSender(a, b.self, `${n}`, 16, next, a.openFlow(b.self, flow)),
    });
  });
  const [[, link]] = a.links;

  /** Sends messages in turn, and returns the estimate after each. A flow with a backlog takes no more. */
  async function send(seconds, bytes, rate = 6) {
    const estimates = [];
    for (let n = 0; n < seconds * rate; n++) {
      const flow = flows[n % flows.length];
      if (flow.sizes.length < 2) {
        flow.sizes.push(bytes);
        flow.queuedBytes += bytes;
        flow.stream.wake();
      }
      await scheduler.run(1_000 / rate);
      estimates.push(link.estimate());
    }
    return estimates;
  }
  return { path, link, flows, send, scheduler, sent: () => ({ ...a.traffic.get('b') }) };
}

const near = (figure, share = 0.1) => expect.toSatisfy((found) => Math.abs(found / figure - 1) <= share);
const all = (estimates, expected) =>
  estimates.forEach((estimate) => expect(estimate).toMatchObject(expected));

describe('a link that nobody declared', () => {
  it.each([
    [2, 10],
    [20, 10],
    [8, 300],
  ])('of %f Mbit/s and %i ms is learnt before it is full', async (mbps, delayMs) => {
    const { send, link } = setUp({ mbps, delayMs, jitterMs: 2 });
    await send(5, 30_000);
    all(await send(5, 30_000), { mbps: near(mbps, 0.15), delayMs: near(delayMs, 0.2), saturated: false });
    expect(link.estimate().sentMbps).toEqual(near(1.44));
    expect(link.sent.paddingBytes).toBe(0);
  });

  it.each([
    ['frames', 3, 87_000, 6, 6],
    ['one stream of frames', 1, 87_000, 6, 1],
    ['small messages', 0.1, 200, 100, 2],
  ])('that is saturated by %s reads as near and full', async (_, mbps, bytes, rate, flows) => {
    const { send } = setUp({ mbps }, flows);
    await send(6, bytes, rate);
    all(await send(20, bytes, rate), { mbps: near(mbps), delayMs: near(10, 0.5), saturated: true });
  });

  it('has no bandwidth while it is too fast to tell', async () => {
    all(await setUp({ mbps: 1_000 }).send(5, 87_000), { mbps: undefined, saturated: false });
  });

  it.each([0, 16_000, 64_000])('with bursts of %i bytes is followed down and up', async (burstBytes) => {
    const { send, path } = setUp({ mbps: 20, burstBytes });
    await send(5, 87_000);
    path.mbps = 3;
    expect((await send(3, 87_000)).at(-1)).toMatchObject({ mbps: near(3), saturated: true });
    const eased = await send(40, 37_000);
    all(eased, { mbps: near(3) });
    all(eased.slice(30), { saturated: false });
    path.mbps = 20;
    const { mbps = Infinity } = (await send(burstBytes > 37_000 ? 70 : 8, 37_000)).at(-1);
    expect(mbps).toBeGreaterThan(18);
  });

  it.each([0.4, 0.75, 1.5])('that collapses to %f Mbit/s is noticed within 1.5 s', async (mbps) => {
    const { send, path } = setUp({ mbps: 20 });
    await send(10, 87_000);
    Object.assign(path, { mbps, jitterMs: 15 });
    await send(1.5, 87_000);
    all(await send(15, 87_000), { mbps: near(mbps), delayMs: near(10, 0.5), saturated: true });
  });

  it('that collapses is not given a queue that would outlast a heartbeat', async () => {
    const { send, path, link } = setUp({ mbps: 20 });
    await send(10, 87_000);
    path.mbps = 0.75;
    for (let second = 0; second < 8; second++) {
      await send(1, 87_000);
      expect(link.backlogBytes - link.queuedBytes).toBeLessThan(3.5 * 125_000 * path.mbps);
    }
  });

  it('is seen to recover under small messages too, for a hundredth more traffic', async () => {
    const { send, path, link } = setUp({ mbps: 0.05 }, 1);
    await send(10, 200, 50);
    await send(100, 200, 10);
    expect(link.estimate().mbps).toEqual(near(0.05));
    path.mbps = 10;
    expect((await send(100, 200, 10)).at(-1).mbps).toBeUndefined();
    expect(link.sent.paddingBytes / link.sent.bytes).toBeLessThan(0.011);
  });

  it.each([200, 400, 900])('that stalls once for %i ms keeps its bandwidth', async (ms) => {
    const { send, path } = setUp({ mbps: 3 });
    await send(5, 37_000);
    path.stallMs = ms;
    all(await send(5, 37_000), { mbps: near(3) });
  });

  it('that gets longer is not taken for a slower one', async () => {
    const { send, path } = setUp({ mbps: 20 });
    await send(5, 30_000);
    path.delayMs = 120;
    await send(3, 30_000);
    all(await send(5, 30_000), { mbps: near(20), delayMs: near(120), saturated: false });
  });

  it('is not slowed by a receiver that withholds credit', async () => {
    const { send, flows } = setUp({ mbps: 20 });
    await send(2, 30_000);
    for (const { receiver } of flows) receiver.setPaused(true);
    all(await send(20, 30_000), { mbps: near(20), saturated: false });
    expect(flows[0].queuedBytes).toBeGreaterThan(0);
  });

  it('is not blamed while the receiver has no time to read', async () => {
    all(await setUp({ mbps: 3, isReceiverBusy: true }).send(5, 87_000), {
      mbps: undefined,
      saturated: false,
    });
  });

  it('falls silent when its traffic ends', async () => {
    const { send, scheduler, sent, link } = setUp({ mbps: 3 });
    await send(5, 87_000);
    await scheduler.run(20_000);
    const before = sent();
    await scheduler.run(600_000);
    expect([sent(), link.saturated]).toEqual([before, false]);
  });
});
