import { describe, expect, it } from 'vitest';
import { RpcConnection, ConnectionClosed } from '../../src/transport/rpc.js';
import { StreamReceiver, StreamSender } from '../../src/transport/stream.js';
import { simulated } from '../support/in-process/simulated.js';

const WINDOW = 8;
const STORM = { loss: 0.2, repeat: 0.2, delay: 0.2 };

function setUp(messages, seed) {
  const world = simulated(seed);
  const [a, b] = [world.endpoint('a'), world.endpoint('b')];
  const [waiting, received] = [[...messages], []];
  const next = () => (waiting.length > 0 ? { bytes: Buffer.from(waiting.shift()) } : undefined);
  const receiver = new StreamReceiver(b, a.self, 'id', (bytes) =>
    received.push(Buffer.from(bytes).toString()),
  );
  new StreamSender(a, b.self, 'id', WINDOW, next).wake();
  return { ...world, receiver, received, sent: () => a.traffic.get('b') };
}

const numbered = (count) => Array.from({ length: count }, (_, i) => `message ${i}`);

describe('a stream', () => {
  it('delivers each message once and in order over a bus that loses, repeats and reorders', async () => {
    const messages = numbered(40).with(20, 'large '.repeat(20_000));
    for (let seed = 0; seed < 15; seed++) {
      const { network, scheduler, received } = setUp(messages, seed);
      network.weather = STORM;
      await scheduler.run(600_000);
      expect(received, `seed ${seed}`).toEqual(messages);
    }
  });

  it('sends nothing twice on a sound bus, and falls silent when done', async () => {
    const { scheduler, received, sent } = setUp(numbered(100));
    await scheduler.run(600_000);
    expect(received).toHaveLength(100);
    expect(sent().messages).toBeLessThanOrEqual(101);
  });

  it('sends one window to a paused receiver, and the rest even if the new credit is lost', async () => {
    const { network, scheduler, receiver, received } = setUp(numbered(50));
    receiver.setPaused(true);
    await scheduler.run(10_000);
    expect(received).toHaveLength(WINDOW);
    network.cut('b', 'silent', 100);
    receiver.setPaused(false);
    await scheduler.run(10_000);
    expect(received).toEqual(numbered(50));
  });

  it('only asks during an outage, and then catches up', async () => {
    const messages = numbered(50).map((text) => text.padEnd(2_000));
    const { network, scheduler, received, sent } = setUp(messages);
    network.cut('b', 'silent', 60_000);
    await scheduler.run(59_000);
    expect(sent().bytes).toBeLessThan(1.5 * WINDOW * 2_000);
    await scheduler.run(10_000);
    expect(received).toEqual(messages);
  });
});

describe('a connection', () => {
  it('makes each call once and in order, passes errors on, and fails what is open when it closes', async () => {
    const { network, scheduler, endpoint } = simulated();
    const [a, b, calls] = [endpoint('a'), endpoint('b'), []];
    const client = new RpcConnection(a, b.self, 'id', {});
    new RpcConnection(b, a.self, 'id', {
      add: (n) => calls.push(n),
      refuse: () => Promise.reject(new Error('no')),
      hang: () => new Promise(() => {}),
    });
    network.weather = STORM;
    const outcomes = [];
    for (const [n, method] of ['add', 'refuse', 'add', 'hang', 'add'].entries()) {
      outcomes.push(client.call(method, n).catch((error) => error));
      await scheduler.run(50);
    }
    await scheduler.run(600_000);
    client.close();
    expect(calls).toEqual([0, 2, 4]);
    expect(await Promise.all(outcomes)).toMatchObject([
      1,
      { message: 'no' },
      2,
      expect.any(ConnectionClosed),
      3,
    ]);
  });
});
