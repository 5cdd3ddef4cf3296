import { defineSink, RetryLater } from 'freshet';
import { testContext } from 'freshet/testing';
import { describe, expect, it } from 'vitest';
import { Meter } from '../../src/platform/metrics/meter.js';
import { seededRandom } from '../../src/platform/random.js';
import { SinkTask } from '../../src/runtime/sink-task.js';
import { Tuple } from '../../src/runtime/tuple.js';

const range = (n) => Array.from({ length: n }, (_, i) => i);
const fail = () => Promise.reject(new Error('500'));

/** A sink task on virtual time. `answer(values, now)` is the service: what it gives, the write gives. */
async function sinkOf(answer, spec = {}) {
  let now = 0;
  const timers = new Set();
  const after = (ms, action) => {
    const timer = { at: now + ms, action };
    timers.add(timer);
    return () => timers.delete(timer);
  };
  const clock = { now: () => now, monotonic: () => now, after, defer: (action) => void after(0, action) };
  const [written, rejected, barriers] = [[], [], []];
  const write = async (batch) => {
    const values = batch.map(({ value }) => value);
    await answer(values, now);
    written.push(...values);
  };
  const meter = new Meter();
  const host = {
    clock,
    meter,
    context: testContext({ warn() {} }),
    reject: async (value) => void rejected.push(value),
    onChange() {},
    onSnapshot: ({ barrier }) => barriers.push(barrier),
    onFailure: (error) => expect.unreachable(error),
  };
  const sink = defineSink('service', { maxBatch: 1, timeoutMs: 10_000, ...spec, open: () => ({ write }) });
  const task = new SinkTask(host, sink, { holdsLease: () => true });
  const inlet = task.addInput(() => {});
  await task.open();
  const send = (values) => {
    for (const n of values) inlet.send(new Tuple(n, '', { log: 'log', position: n, at: now }, 0));
  };
  async function runUntil(end) {
    for (;;) {
      await new Promise((resolve) => process.nextTick(resolve));
      const next = [...timers].reduce((a, b) => (b.at < a.at ? b : a), { at: Infinity });
      if (next.at > end) return void (now = end);
      timers.delete(next);
      now = next.at;
      next.action();
    }
  }
  return { task, inlet, meter, send, runUntil, written, rejected, barriers };
}

describe.each([1, 500])('a sink that writes %i at a time', (maxBatch) => {
  const refusing = (bad, how = fail, spec = {}) =>
    sinkOf((values) => values.some((n) => bad.includes(n)) && how(), { maxBatch, ...spec });

  it('rejects one result that always fails, and delivers the other 19,999 once, in order', async () => {
    const sink = await refusing([10]);
    sink.send(range(20_000));
    await sink.runUntil(29_000);
    expect(sink.written).toEqual(maxBatch === 1 ? range(10) : []);
    expect(sink.task.stalled).toEqual({ since: 0, cause: '500' });
    await sink.runUntil(40_000);
    expect(sink.rejected).toEqual([10]);
    expect(sink.written).toEqual(range(20_000).filter((n) => n !== 10));
    expect([sink.meter.sent, sink.meter.failed, sink.task.stalled]).toEqual([19_999, 1, undefined]);
  });

  it.each([
    ['scattered', [0, 7, 8, 150, 299]],
    ['in a run', range(20).map((n) => n + 5)],
  ])('rejects several bad results within a minute: %s', async (_, bad) => {
    const sink = await refusing(bad);
    sink.send(range(300));
    await sink.runUntil(60_000);
    expect(sink.rejected).toEqual(bad);
    expect(new Set(sink.written)).toEqual(new Set(range(300).filter((n) => !bad.includes(n))));
    expect(sink.meter.sent).toBe(300 - bad.length);
  });

  it('probes with a result from behind a barrier, even if it is the only one', async () => {
    const sink = await refusing([0]);
    sink.send([0]);
    sink.inlet.send({ barrier: 1, final: false });
    await sink.runUntil(20_000);
    sink.send([1]);
    await sink.runUntil(29_000);
    expect(sink.barriers).toEqual([]);
    await sink.runUntil(40_000);
    expect([sink.rejected, sink.barriers, sink.meter.sent]).toEqual([[0], [1], 1]);
    expect(new Set(sink.written)).toEqual(new Set([1]));
  });

  it('finds a bad result while other writes go on beside it', async () => {
    const sink = await refusing([3], fail, { concurrency: 4 });
    sink.send(range(100));
    await sink.runUntil(1_000);
    sink.send([100]);
    await sink.runUntil(60_000);
    expect([sink.rejected, sink.meter.sent]).toEqual([[3], 100]);
  });

  it('rejects a result on which the service hangs', async () => {
    const sink = await refusing([0], () => new Promise(() => {}));
    sink.send(range(100));
    await sink.runUntil(60_000);
    expect([sink.rejected, sink.written]).toEqual([[0], range(100).slice(1)]);
  });

  it('waits for as long as the service asks, up to an hour, and holds that against no result', async () => {
    let calls = 0;
    const sink = await refusing([0], () => (calls++, Promise.reject(new RetryLater('429', 1e9))));
    sink.send(range(5));
    await sink.runUntil(3.5 * 3_600_000);
    expect([calls, sink.rejected, sink.written]).toEqual([4, [], []]);
  });

  const oneEvery =
    (ms, last = 0) =>
    (_, now) =>
      now - last < ms ? fail() : (last = now);
  const atRandom =
    (share, random = seededRandom(7)) =>
    () =>
      random() < share && fail();
  const afterOutage =
    (isUp, calls = 0) =>
    (_, now) =>
      (now < 31_000 || !isUp(calls++)) && fail();
  it.each([
    ['is down for an hour', () => (_, now) => now < 3_600_000 && fail()],
    ['flaps', () => (_, now) => now % 44_300 < 43_000 && fail()],
    ['takes one call in 40 s', () => oneEvery(40_000)],
    ...[0.5, 0.9, 0.97].map((share) => [`fails ${share} of its calls`, () => atRandom(share)]),
    ...[2, 3, 4, 5].map((n) => [`then takes one call in ${n}`, () => afterOutage((call) => call % n === 1)]),
    ...range(14).map((n) => [`is back at call ${n} of the search`, () => afterOutage((call) => call >= n)]),
    ['is back for one call', () => afterOutage((call) => call === 1 || call > 200)],
  ])('rejects nothing if the service %s, and writes the newest result last', async (_, service) => {
    const sink = await sinkOf(service(), { maxBatch });
    sink.send(range(40));
    await sink.runUntil(6 * 3_600_000);
    expect([sink.rejected, sink.meter.sent]).toEqual([[], 40]);
    expect([...new Set(sink.written.toReversed())].reverse()).toEqual(range(40));
  });
});
