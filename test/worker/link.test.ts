import { describe, expect, it } from 'vitest';
import { RemoteOutputChannel, receiveLink } from '../../src/worker/link.js';
import { InputChannel } from '../../src/runtime/input-channel.js';
import { Partitioner } from '../../src/runtime/partitioner.js';
import { Tuple } from '../../src/runtime/tuple.js';
import { simulated } from '../support/in-process/simulated.js';

const ORIGIN = { log: 'abcdefgh', position: 7, at: 1_700_000_000_000.25 };
const tuple = (value, key = 'key') => new Tuple(value, key, ORIGIN, -5);

function setUp({ window = 4, roundTripMs = 0 } = {}) {
  const { scheduler, endpoint, clock, network } = simulated();
  const [a, b] = [endpoint('a'), endpoint('b')];
  network.lags.set('a', roundTripMs);
  const link = { scheduler, clock, arrived: [], rejected: [], pressure: [], isReading: true };
  const task = { clock, host: { context: { signal: new AbortController().signal } } };
  let input;
  link.work = () => {
    for (let item; link.isReading && (item = input.next());) {
      link.arrived.push(item);
      if (!(item instanceof Tuple)) continue;
      input.taken++;
      if (!link.serviceMs) continue;
      link.isReading = false;
      clock.after(link.serviceMs, () => ((link.isReading = true), link.work()));
    }
  };
  const addInput = (onPressure, queueMs) => (input = new InputChannel({}, clock, onPressure, queueMs));
  receiveLink(b, { id: 'id', peer: a.self }, { ...task, addInput, work: link.work });
  link.output = new RemoteOutputChannel(
    a,
    { id: 'id', peer: b.self, window },
    {
      ...task,
      reject: (_, reason) => link.rejected.push(reason),
      onPressure: (full) => link.pressure.push(full),
    },
  );
  return link;
}

async function send(...items) {
  const link = setUp();
  for (const item of items) link.output.send(item);
  await link.scheduler.run(10_000);
  return link;
}

const afterLink = async (value) => (await send(tuple(value))).arrived[0].value;

describe('a link', () => {
  it('rejects what it cannot encode before a barrier behind it has been taken', () => {
    const link = setUp();
    for (const value of [1, Symbol('no')]) link.output.send(tuple(value));
    link.output.send({ barrier: 1, final: false });
    expect(link.rejected).toEqual([expect.stringContaining('cannot be serialised')]);
  });

  it('checks a queued tuple once, however many barriers queue behind it', () => {
    const link = setUp();
    let reads = 0;
    link.output.send(tuple(Object.defineProperty({}, 'field', { enumerable: true, get: () => ++reads })));
    link.output.send({ barrier: 1, final: false });
    const readsAtFirstBarrier = reads;
    link.output.send(tuple(Symbol('no')));
    link.output.send({ barrier: 2, final: false });
    expect([reads, link.rejected.length]).toEqual([readsAtFirstBarrier, 1]);
  });

  it.each([
    ['bytes', [Buffer.from([1, 2]), new Uint8Array([3])]],
    ['more bytes than a frame holds', Buffer.alloc(600_000, 'abc').toString('latin1')],
    [
      'typed arrays',
      [new Float32Array([0.5]), new Int16Array([-1, 2, 3]).subarray(1), new BigInt64Array([1n])],
    ],
    ['a Map', new Map([[1, new Map([['__proto__', { deep: true }]])]])],
    ['a Set', new Set(['a', 2])],
    ['a Date', new Date(1_700_000_000_123)],
    ['odd numbers', [NaN, Infinity, 2 ** 53, 0.1, 2n ** 70n]],
    ['nothing', [undefined, null, '', {}, { absent: undefined }]],
    ['fields named like methods', { constructor: 1, toJSON: 2, hasOwnProperty: 3, 'a"b': 4 }],
  ])('carries %s unchanged', async (_, value) => {
    expect(await afterLink({ value })).toEqual({ value });
  });

  it('renames a field called __proto__, and changes no prototype', async () => {
    const value = await afterLink(JSON.parse('{"__proto__": {"admin": true}}'));
    expect(Object.getPrototypeOf(value)).toBe(Object.prototype);
    expect(Object.entries(value)).toEqual([['__proto_', { admin: true }]]);
  });

  it("carries an instance's fields, without its class or its functions", async () => {
    class Point {
      x = 1;
      describe = () => 'a point';
    }
    expect(await afterLink(new Point())).toStrictEqual({ x: 1, describe: undefined });
  });

  it('keeps a key as it was routed, even one with half of a surrogate pair', async () => {
    const step = { name: 'next', inputs: [{ keyOf: (value) => value }] };
    const route = new Partitioner({ steps: [] }, step, 0, []);
    for (const given of ['a\ud800', `${'long'.repeat(50)}\udc00`]) {
      const key = route.keyFor(given, '');
      expect((await send(tuple(1, key))).arrived[0].key).toBe(key);
    }
  });

  it('rejects what cannot be encoded, and carries the rest', async () => {
    const circular = {};
    circular.self = circular;
    const { arrived, rejected } = await send(
      ...[1, circular, { tag: Symbol() }, 2].map((value) => tuple(value)),
    );
    expect(arrived.map(({ value }) => value)).toEqual([1, 2]);
    expect(rejected).toEqual([expect.stringContaining('circular'), expect.stringContaining('symbol')]);
  });

  it('keeps ids, barriers and watermarks in their order', async () => {
    const barrier = { barrier: 3, final: true };
    const { arrived } = await send(tuple(1), { watermark: 5 }, { watermark: 6 }, barrier, tuple(2));
    const kept = { id: tuple(1).id, key: 'key', origin: ORIGIN };
    expect(arrived).toMatchObject([{ value: 1, ...kept }, { watermark: 6 }, barrier, { value: 2, ...kept }]);
  });

  it('holds its sender back while the receiver is stalled', async () => {
    const link = Object.assign(setUp(), { isReading: false });
    let sent = 0;
    while (!link.pressure.at(-1) && sent < 20_000) {
      for (let i = 0; i < 500; i++) link.output.send(tuple(sent++));
      await link.scheduler.run(10);
    }
    expect(sent).toBeLessThan(10_000);
    link.isReading = true;
    link.work();
    await link.scheduler.run(10_000);
    expect([link.arrived.length, link.pressure.at(-1)]).toEqual([sent, false]);
  });
});

describe('what a link has in flight', () => {
  /** Offers tuples for as long as the link does not hold its sender back. */
  async function offer(link, seconds, perSecond) {
    for (let ms = 0, due = 0; ms < 1_000 * seconds; ms += 10) {
      for (due += perSecond / 100; due >= 1 && !link.pressure.at(-1); due--) link.output.send(tuple(ms));
      await link.scheduler.run(10);
    }
  }

  async function barrierMs(link) {
    const start = link.clock.monotonic();
    link.output.send({ barrier: 1, final: true });
    while (!link.arrived.at(-1).barrier) await link.scheduler.run(50);
    return link.clock.monotonic() - start;
  }

  it.each([
    [20, 0.7, 3],
    [20, 0.7, 20],
    [5, 0.2, 10],
    [100, 0.7, 30],
  ])(
    'drains in seconds at %i ms a tuple, after a load of %f and %i s of overload',
    async (ms, load, seconds) => {
      const link = Object.assign(setUp({ window: 32 }), { serviceMs: ms });
      await offer(link, 20, (load * 1_000) / ms);
      await offer(link, seconds, 4_000 / ms);
      expect(await barrierMs(link)).toBeLessThan(4_000);
    },
  );

  it.each([0, 100, 450])('keeps a slow task busy over a round trip of %i ms', async (roundTripMs) => {
    const link = Object.assign(setUp({ window: 32, roundTripMs }), { serviceMs: 5 });
    await offer(link, 5, 1_000);
    const before = link.arrived.length;
    await offer(link, 20, 1_000);
    expect(link.arrived.length - before).toBeGreaterThan(0.98 * 20 * 200);
  });

  it.each([100, 600])('grows to fill a round trip of %i ms, also after a stall', async (roundTripMs) => {
    const link = Object.assign(setUp({ window: 32, roundTripMs }), { isReading: false });
    await offer(link, 5, 1_000);
    link.isReading = true;
    link.work();
    await offer(link, 10, 3_000);
    const before = link.arrived.length;
    await offer(link, 2, 3_000);
    expect(link.arrived.length - before).toBeGreaterThan(0.95 * 2 * 3_000);
  });

  it('stays large enough for bursts while the link is idle between them', async () => {
    const link = setUp({ window: 32, roundTripMs: 100 });
    for (let burst = 0; burst < 3; burst++) {
      await offer(link, 0.01, 50_000);
      await link.scheduler.run(5_000);
    }
    const before = link.arrived.length;
    await offer(link, 0.01, 50_000);
    await link.scheduler.run(110);
    expect(link.arrived.length - before).toBe(500);
  });
});
