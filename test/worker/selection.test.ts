// The selector on real tasks. The test owns its clock, its profiles and its readings of the machine.
import { setImmediate as turn } from 'node:timers/promises';
import { defineOperator, defineSink, defineSource, topology } from 'freshet';
import { map } from 'rxjs';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Chain } from '../../bench/selection/chain.js';
import { LiveSelector } from '../../src/worker/selection/live-selector.js';
import { systemClock } from '../../src/platform/clock.js';
import { Findings } from '../../src/worker/profiling/findings.js';
import { until } from '../support/basics.js';

const MIB = 2 ** 20;
const passing = () => map((value) => value);

/** `times` are the profiled ms of each implementation. */
async function node(spec, { times = {}, policy = 'mmkp', pins = {} } = {}) {
  const [results, warnings, notices] = [[], [], []];
  const graph = topology('test', (t) =>
    t
      .source('in', defineSource('in', { open() {} }))
      .pipe('work', defineOperator('work', spec))
      .sink('out', defineSink('out', { open() {} })),
  );
  const chain = new Chain(graph, {
    onResult: ({ value }) => results.push(value),
    onFailure: (text) => warnings.push(text),
  });
  await chain.start(pins);

  const findings = new Findings();
  for (const [implementation, ms] of Object.entries(times)) {
    const sizes = { selectivity: 1, inputBytes: 8, outputBytes: 8, ramBytes: 0 };
    findings.add({
      step: 'work',
      implementation,
      profile: { serviceMs: ms, cpuMs: ms, mainThreadMs: ms, ...sizes },
    });
  }
  const memory = { limit: 1_000 * MIB, own: 100 * MIB, others: 0 };
  const timers = new Set();
  let now = 0;
  const host = {
    policy,
    clock: {
      ...systemClock,
      monotonic: () => now,
      after(ms, action) {
        const timer = { at: now + ms, action };
        timers.add(timer);
        return () => timers.delete(timer);
      },
    },
    logs: new Map([['in', chain]]),
    sample: vi.fn(() => ({ cpu: { limit: 1, own: 0, others: 0, mainThread: 1 }, memory })),
    profile: vi.fn(() => ({ findings, done: Promise.resolve() })),
    limits: () => ({ cpuThreshold: 85, ramThreshold: 85 }),
    routes: () => [],
    notice: (notice) => notices.push(notice),
  };
  const selector = new LiveSelector(host);
  const [[task, wiring]] = chain.operators;
  selector.watch(task, wiring);
  onTestFinished(() => (selector.close(), chain.stop()));

  async function pass(seconds, eachTick = () => {}) {
    for (const end = now + 1_000 * seconds; now < end; now += 50) {
      await turn();
      await eachTick();
      for (const timer of [...timers]) if (timer.at <= now && timers.delete(timer)) timer.action();
    }
  }
  return { chain, task, selector, host, memory, timers, results, warnings, notices, pass };
}

const two = { implementations: { slow: passing, quick: passing } };

it.each([
  ['one implementation', { implementations: { slow: passing } }, {}],
  ['a pin', two, { work: 'slow' }],
])('with %s, it measures nothing and sets no timer', async (_, spec, pins) => {
  const { host, timers, task, pass } = await node(spec, { times: { slow: 9, quick: 1 }, pins });
  await pass(5);
  expect([host.profile.mock.calls, host.sample.mock.calls, [...timers]]).toEqual([[], [], []]);
  expect(task.implementation).toBe('slow');
});

it('records a switch with its reason, looks seldom while idle, and stops with its tasks', async () => {
  const { host, chain, timers, notices, pass } = await node(two, { times: { slow: 9, quick: 1 } });
  await pass(10);
  const message = 'work#0 changed from slow to quick: there is room for it, and it takes 1 ms against 9';
  expect(notices).toMatchObject([{ kind: 'switch', task: 'work#0', message }]);
  const [serviceTime] = notices[0].decision.effects;
  expect(serviceTime.predicted).toBeLessThan(serviceTime.before);
  host.sample.mockClear();
  await pass(30);
  expect(host.sample).toHaveBeenCalledTimes(3);
  chain.stop();
  await pass(12);
  expect(timers.size).toBe(0);
});

it('under the policy "fastest", picks once and never reads the load', async () => {
  const { host, task, pass } = await node(two, { times: { slow: 9, quick: 1 }, policy: 'fastest' });
  await pass(5);
  expect(task.implementation).toBe('quick');
  expect(host.sample).not.toHaveBeenCalled();
});

it.each(['mmkp', 'fastest'])('%s leaves out what fails to load, with one warning', async (policy) => {
  const missing = { build: passing, load: () => Promise.reject(new Error('no such library\nat somewhere')) };
  const spec = { implementations: { ...two.implementations, missing } };
  const { task, warnings, pass } = await node(spec, { times: { slow: 9, quick: 5, missing: 1 }, policy });
  await pass(20);
  expect(warnings).toEqual(['implementation "missing" failed to load: no such library; it is left out']);
  expect(task.implementation).toBe('quick');
});

it('goes on reporting a shortage of memory once it has no choice left', async () => {
  const keeping = (mib) => ({
    adopt: () => mib,
    build: (ctx) => map((value) => (ctx.state.set(mib), value)),
  });
  const spec = {
    state: { bytesOf: (mib) => mib * MIB },
    implementations: { exact: keeping(50), sketch: { ...keeping(1), irreversible: true } },
  };
  const { chain, task, selector, memory, pass } = await node(spec, { times: { exact: 1, sketch: 1 } });
  for (const [othersMib, overloaded] of [
    [890, true],
    [500, false],
    [800, true],
  ]) {
    memory.others = othersMib * MIB;
    await pass(5, () => chain.accept(1, 0));
    expect([task.implementation, selector.overloaded]).toEqual(['sketch', overloaded]);
  }
});

it('spares memory and takes it back, with work in flight, and keeps every tuple in order', async () => {
  const keeping = (mib) => ({
    adopt: (state) => ({ ...state, mib }),
    build: (ctx) => (input) =>
      input.pipe(
        map((value) => {
          ctx.state.set({ mib, count: (ctx.state.get()?.count ?? 0) + 1 });
          return [value, ctx.state.get().count];
        }),
        ctx.async(async (result) => {
          for (let turns = result[0] % 3; turns >= 0; turns--) await turn();
          return result;
        }),
      ),
  });
  const spec = {
    state: { bytesOf: ({ mib }) => mib * MIB },
    implementations: { full: keeping(200), lean: { ...keeping(1), penaltyMs: 1e6 } },
  };
  const { chain, task, selector, memory, results, notices, pass } = await node(spec, {
    times: { full: 1, lean: 1 },
  });
  const feed = () => chain.accept(chain.highWaterMark + 1, 0);
  const inUseAt = async (usedMib) => {
    memory.others = (usedMib - 100) * MIB;
    await pass(5, () => {
      feed();
      memory.own = (task.implementation === 'full' ? 300 : 100) * MIB;
    });
    return [task.implementation, selector.overloaded];
  };

  expect(await inUseAt(600)).toEqual(['full', false]);
  expect(await inUseAt(700)).toEqual(['lean', false]);
  expect(await inUseAt(900)).toEqual(['lean', true]);
  expect(await inUseAt(640)).toEqual(['lean', false]);
  expect(await inUseAt(500)).toEqual(['full', false]);
  expect(notices).toHaveLength(2);
  await until(() => results.length >= chain.highWaterMark);
  expect(results).toEqual(Array.from({ length: chain.highWaterMark }, (_, n) => [n + 1, n + 1]));
});
