import { defineOperator, emitEach, defineSink, defineSource, Rejection, topology } from 'freshet';
import { testOperator, testTopology } from 'freshet/testing';
import { map, merge, pipe, take } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { deferred } from '../../src/platform/async.js';
import { standInContext } from '../../src/api/stand-in-context.js';
import { systemClock } from '../../src/platform/clock.js';
import { Meter } from '../../src/platform/metrics/meter.js';
import { OperatorTask } from '../../src/runtime/operator-task.js';
import { Tuple } from '../../src/runtime/tuple.js';
import { until } from '../support/basics.js';

const operator = (build, state) => defineOperator('test', { state, implementations: { only: build } });

const counter = (state = {}) =>
  operator(
    ({ state }) =>
      map(() => {
        state.set((state.get() ?? 0) + 1);
        return state.get();
      }),
    state,
  );

const byValue = { keyBy: (value) => value };

describe('the context', () => {
  it.each(['key', 'now', 'arrival', 'listeningSince', 'isOverdue', 'isLive'])(
    'refuses a copy of %s',
    async (field) => {
      const build = ({ [field]: copy }) => map(() => copy);
      await expect(testOperator(operator(build))).rejects.toThrow(`it copies context.${field}`);
    },
  );

  it('calls a tuple live only while it is new, and handled for the first time', () => {
    const builtAt = 1e12;
    let now = builtAt;
    const seen = [];
    const step = {
      inputs: [],
      parallelism: 1,
      operator: operator((context) => emitEach(() => void seen.push(context.isLive))),
    };
    const context = standInContext({ step: 'test', signal: new AbortController().signal });
    const host = { clock: { ...systemClock, now: () => now }, meter: new Meter(), context, onChange() {} };
    const task = new OperatorTask(host, step, true);
    task.start('only');
    const loggedAt = (at) => new Tuple(0, '', { log: 'log', position: 0, at }, 0);
    task.process(loggedAt(builtAt - 1));
    task.process(loggedAt(builtAt));
    task.redeliverInput(loggedAt(builtAt));
    now += 31_000;
    task.process(loggedAt(builtAt));
    task.process(loggedAt(now));
    expect(seen).toEqual([false, true, false, false, true]);
  });

  it.each([false, true])('refuses a rest copy, with effects: %s', async (effects) => {
    const only = ({ state, ...context }) => map(() => [state.get(), context.now]);
    const copying = defineOperator('test', { state: {}, effects, implementations: { only } });
    await expect(testOperator(copying)).rejects.toThrow('take the context whole');
  });
});

describe('keyed state', () => {
  it('is kept for each key, across restarts', async () => {
    const h = await testOperator(counter(), byValue);
    await h.push('a', 'b', 'a');
    await h.restart();
    await h.push('a', '__proto__', 'b');
    expect(h.output).toEqual([1, 1, 2, 3, 1, 2]);
  });

  it('keeps the types that it is given', async () => {
    const value = { map: new Map([[1, 'x']]), set: new Set([2]), floats: Float64Array.of(0.5), big: 2 ** 50 };
    const h = await testOperator(
      operator(({ state }) => map((next) => [state.get(), state.set(next)][0]), {}),
    );
    await h.push(value);
    await h.restart();
    await h.push(0);
    expect(h.output[1]).toEqual(value);
  });

  it('forgets a key after its time to live', async () => {
    const h = await testOperator(counter({ ttlMs: 100 }), byValue);
    for (const wait of [0, 100, 101]) {
      await h.advance(wait);
      await h.push('a');
    }
    expect(h.output).toEqual([1, 2, 1]);
  });

  it('forgets the longest unused key at its cap, for good, and says so', async () => {
    const h = await testOperator(counter({ maxKeys: 2 }), byValue);
    await h.push('a', 'b', 'a', 'c');
    await h.restart();
    await h.push('a', 'b');
    expect(h.output).toEqual([1, 1, 2, 1, 3, 1]);
    expect(h.warnings[0]).toMatch(/over 2 keys/);
  });

  it('never forgets what was broadcast', async () => {
    const scale = operator(({ state }) => map((value) => (state.set(value), value * state.common())), {
      ttlMs: 100,
      maxKeys: 1,
    });
    const source = defineSource('none', { open() {} });
    const h = await testTopology(
      topology('test', (t) =>
        t
          .source('values', source)
          .keyBy(String)
          .merge(t.source('factors', source).broadcast())
          .pipe('scale', scale)
          .sink('out', defineSink('none', { open() {} })),
      ),
    );
    await h.push('factors', 10);
    await h.push('values', 1, 2);
    await h.advance(1_000);
    await h.push('values', 3, 4);
    expect(h.output('out')).toEqual([100, 10, 20, 30, 40]);
  });

  it('forgets and reports a value that cannot be stored, and keeps the rest', async () => {
    const circular = {};
    circular.self = circular;
    const swap = operator(({ state }) => map(([, next]) => [state.get(), state.set(next)][0]), {});
    const h = await testOperator(swap, { keyBy: ([key]) => key });
    await h.push(['a', 1], ['b', 2], ['c', 3]);
    await h.push(['a', circular], ['b', Symbol()]);
    await h.restart();
    await h.push(['a'], ['b'], ['c']);
    expect(h.output.slice(5)).toEqual([undefined, undefined, 3]);
    expect(h.rejected.map(({ value }) => value.key).sort()).toEqual(['a', 'b']);
    expect(h.rejected[0].reason).toMatch(/forgotten, since it cannot be serialised/);
  });
});

describe('timers', () => {
  const echoAfter = (ms) =>
    operator(
      (context) => (input) =>
        merge(
          input.pipe(map(() => (context.state.wakeAt(context.now + ms), `set ${context.key}`))),
          context.wakes.pipe(map((time) => `woke ${context.key} at ${time}`)),
        ),
      { timers: true },
    );

  it('fire in order of time, can be put off, and survive a restart', async () => {
    const h = await testOperator(echoAfter(100), byValue);
    await h.push('a');
    await h.advance(10);
    await h.push('b');
    await h.advance(10);
    await h.push('a');
    await h.restart();
    await h.advance(1_000);
    await h.restart();
    await h.advance(1_000);
    expect(h.output.slice(3)).toEqual(['woke b at 110', 'woke a at 120']);
  });

  it('give a new id when a late tuple sets one for the same time again', async () => {
    const idAt100 = operator(
      ({ state, wakes, id }) =>
        (input) =>
          merge(input.pipe(map(() => state.wakeAt(100))), wakes.pipe(map(id))),
      { timers: true },
    );
    const h = await testOperator(idAt100);
    for (const waits of [
      [0, 100],
      [-50, 50],
    ]) {
      await h.advance(waits[0]);
      await h.push('a');
      await h.restart();
      await h.advance(waits[1]);
    }
    expect(new Set(h.output.filter(Boolean)).size).toBe(2);
  });

  it('all fire, however many fall due at once', async () => {
    const h = await testOperator(echoAfter(1), byValue);
    await h.push(...Array(10_000).keys());
    await h.advance(1);
    expect(h.output).toHaveLength(20_000);
  });
});

describe('failures', () => {
  it('cost only the tuple that threw', async () => {
    const h = await testOperator(map((text) => JSON.parse(text)));
    await h.push('1', '{', '3');
    expect(h.output).toEqual([1, 3]);
    expect(h.rejected).toMatchObject([{ step: 'operator', value: '{' }]);
  });

  it('may be anything that can be thrown', async () => {
    const h = await testOperator(
      map((thrown) => {
        throw thrown;
      }),
    );
    await h.push('text', { code: 7 }, Object.create(null));
    expect(h.rejected.map(({ reason }) => reason)).toEqual(['text', '{ code: 7 }', expect.any(String)]);
  });

  it('include a key that is no string', async () => {
    const h = await testOperator(counter(), { keyBy: (value) => value.id });
    await h.push({}, { id: 7 });
    expect(h.output).toEqual([1]);
    expect(h.rejected[0].reason).toMatch(/keyBy gave undefined/);
  });

  it('include a promise, which no link or sink could carry', async () => {
    const h = await testOperator(map(async (text) => JSON.parse(text)));
    await h.push('1', '{');
    expect(h.output).toEqual([]);
    expect(h.rejected.map(({ reason }) => reason)).toEqual(
      Array(2).fill(expect.stringMatching(/use context.async/)),
    );
  });

  it('count what a completed pipe ignores', async () => {
    const h = await testOperator(take(1));
    await h.push(1, 2, 3);
    expect([h.output, h.drops]).toEqual([[1], { 'step completed': 2 }]);
  });
});

describe('context.async', () => {
  it('keeps order, and bounds the calls in flight', async () => {
    const calls = [];
    const work = (value) => calls[calls.push({ ...deferred(), value }) - 1].promise;
    const h = await testOperator(operator((context) => context.async(work, { concurrency: 2 })));
    const pushed = h.push('a', 'b', 'c');
    expect(calls.map(({ value }) => value)).toEqual(['a', 'b']);
    calls[1].resolve('B');
    calls[0].resolve('A');
    (await until(() => calls[2])).resolve('C');
    await pushed;
    expect(h.output).toEqual(['A', 'B', 'C']);
  });

  it('keeps the other calls when a later stage throws', async () => {
    const h = await testOperator(
      operator((context) =>
        pipe(
          context.async(async (text) => text),
          map((text) => JSON.parse(text)),
        ),
      ),
    );
    await h.push('1', '{', '3', '4');
    expect(h.output).toEqual([1, 3, 4]);
  });

  it('rejects a call that times out', async () => {
    const h = await testOperator(
      operator((context) => context.async(() => deferred().promise, { timeoutMs: 1 })),
    );
    await h.push('a');
    expect(h.rejected).toMatchObject([{ value: 'a', reason: 'timed out after 1 ms' }]);
  });

  it('retries a failure, but not a Rejection', async () => {
    let tries = 0;
    const work = async (value) => {
      if (value === 'bad') throw new Rejection('never');
      if (++tries < 2) throw new Error('not yet');
      return value;
    };
    const h = await testOperator(operator((context) => context.async(work, { retry: true })));
    await h.push('good', 'bad');
    expect([h.output, h.rejected.length, h.warnings]).toEqual([['good'], 1, ['not yet; trying again']]);
  });
});

describe('implementations', () => {
  it('that fail to load are left out, with a warning', async () => {
    const broken = { load: () => Promise.reject(new Error('no codec')), build: () => map(() => 'broken') };
    const h = await testOperator(
      defineOperator('test', { implementations: { broken, sound: () => map(() => 'sound') } }),
    );
    await h.push(1);
    expect(h.output).toEqual(['sound']);
    expect(h.warnings[0]).toMatch(/"broken" failed to load: no codec/);
  });

  it('switch between tuples, with work in flight drained first', async () => {
    const gate = deferred();
    const slow = (context) =>
      context.async(async (value) => (await gate.promise, `slow ${value}`), { concurrency: 2 });
    const h = await testOperator(
      defineOperator('test', { implementations: { slow, fast: () => map((value) => `fast ${value}`) } }),
    );
    const pushed = h.push(1, 2, 3);
    const switched = h.switchTo('fast');
    await Promise.resolve();
    gate.resolve();
    await Promise.all([pushed, switched]);
    expect(h.output).toEqual(['slow 1', 'slow 2', 'fast 3']);
  });
});

it("flags a user's own function that emits out of turn", async () => {
  const h = await testOperator(emitEach((value, emit) => setTimeout(emit, 1, value)));
  await h.push('a');
  await until(() => h.output.length);
  expect(h.warnings[0]).toMatch(/not checkpointed/);
});
