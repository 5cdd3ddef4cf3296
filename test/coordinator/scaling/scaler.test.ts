// A real coordinator and node on virtual time, with a step that takes 20 ms for each reading.
import { map, pipe } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { RandomPlacer } from '../../../simulation/trial/placer.js';
import { World } from '../../../simulation/world/world.js';
import { defineOperator, defineSink, defineSource, topology } from '../../../src/index.js';
import { Histogram } from '../../../src/platform/metrics/histogram.js';

async function site({
  keys = 100,
  effects = false,
  options = {},
  standalone = false,
  isShared = false,
  onReading = () => {},
} = {}) {
  let [input, sent, sharedUntil] = [undefined, 0, 0];
  const results = [];
  const source = defineSource('in', { open: (context) => void (input = context) });
  const sink = defineSink('out', {
    open: () => ({ write: async (batch) => void results.push(...batch.map(({ value }) => value)) }),
  });
  const lookupIn = (process) => {
    const call = () => {
      const { now } = world.scheduler;
      return process.sleep(isShared ? (sharedUntil = Math.max(sharedUntil, now) + 20) - now : 20);
    };
    const build = (context) =>
      pipe(
        context.async((n) => call().then(() => n), { concurrency: 1 }),
        map((n) => {
          onReading(context);
          const before = context.state.get();
          context.state.set(n);
          return { n, before };
        }),
      );
    return defineOperator('lookup', { effects, state: {}, implementations: { build } });
  };
  const on = standalone ? { on: 'a' } : {};
  const load = (_, process) =>
    topology('site', (t) =>
      t
        .source('in', source, on)
        .keyBy((n) => n % keys)
        .pipe('lookup', lookupIn(process), { ...on, ...options })
        .sink('out', sink, on),
    );
  const world = new World({ seed: 1, load });
  const [here, there] = [world.addMachine(), world.addMachine()];
  world.startNode(world.spawn('a', there), there, { id: 'a', tags: [] });
  const coordinator = world.startCoordinator(world.spawn('coordinator', here), here, {
    code: '',
    cluster: { nodes: [{ id: 'a', tags: [], remote: true, settings: {} }], open: true },
    createPlacer: (host) => new RandomPlacer(host, world.dice.fork()),
  });
  void coordinator.open();
  await world.scheduler.run(5_000);

  const status = () => coordinator.status();
  const send = (count) => Array.from({ length: count }, () => void input.accept(sent++));
  return {
    status,
    send,
    sample: () => coordinator.sample(),
    instances: () => status().tasks.filter(({ operator }) => operator === 'lookup').length,
    events: (wanted) => status().events.flatMap(({ kind, message }) => (kind === wanted ? message : [])),
    overload: () => status().health.problems.find(({ kind }) => kind === 'overloaded'),
    /** At a steady pace, or with `isRandom` as a Poisson process. */
    async feed(rate, seconds, isRandom = false) {
      const gap = () => (1_000 / rate) * (isRandom ? -Math.log(world.dice.between(0, 1)) : 1);
      for (let at = gap(); at < 1_000 * seconds; at += gap()) world.scheduler.after(at, () => send(1));
      await world.scheduler.run(1_000 * seconds);
    },
    /** Each reading has come out once, in its key's order, with the state that the one before it left. */
    async expectExact() {
      await world.scheduler.run(60_000, () => results.length >= sent);
      await world.scheduler.run(2_000);
      const expected = Array.from({ length: sent }, (_, n) => ({
        n,
        before: n < keys ? undefined : n - keys,
      }));
      const byKey = (all) => all.toSorted((a, b) => (a.n % keys) - (b.n % keys));
      expect(byKey(results)).toEqual(byKey(expected));
      const lookups = status().tasks.filter(({ operator }) => operator === 'lookup');
      expect(lookups.reduce((sum, { received }) => sum + received, 0)).toBe(sent);
    },
  };
}

describe('the scaler', () => {
  it.each([false, true])(
    'follows a fourfold rise and its end, with exact state (standalone: %s)',
    async (standalone) => {
      const run = await site({ standalone });
      await run.feed(35, 10);
      await run.feed(140, 8);
      expect([run.status().ready, run.status().regions[0].host]).toEqual([
        true,
        standalone ? 'a' : 'coordinator',
      ]);
      await run.feed(140, 40);
      expect(run.events('rescale')).toEqual([
        expect.stringMatching(/lookup from 1 to [4-6] .* 1[34]\d tuples a second that take 20 ms/),
      ]);
      expect(run.status().health.state).toBe('ok');
      await run.feed(20, 40);
      expect([run.instances(), run.events('rescale').length]).toEqual([1, 2]);
      await run.expectExact();

      const { figures, effects } = run.status().events.find(({ kind }) => kind === 'rescale').decision;
      expect(figures.map(({ value }) => value)).toEqual([expect.closeTo(140, -1), expect.closeTo(20, 0)]);
      expect(effects).toMatchObject([{ metric: 'load', subject: 'lookup', before: expect.closeTo(2.8, 0) }]);
      expect(Math.abs(effects[0].measured - effects[0].predicted)).toBeLessThan(0.15);
    },
  );

  it('scales in when input stops', async () => {
    const run = await site();
    await run.feed(140, 15);
    await run.feed(0, 45);
    expect([run.instances(), run.events('rescale').length]).toEqual([1, 2]);
  });

  it('takes neither chance nor a burst for an overload', async () => {
    const run = await site();
    await run.feed(45, 300, true);
    await run.feed(20, 30);
    run.send(300);
    await run.feed(20, 40);
    expect([...run.events('rescale'), ...run.events('health')]).toEqual([]);
  });

  it('finds an overload that comes in batches', async () => {
    const run = await site();
    for (let batch = 0; batch < 15; batch++) {
      run.send(300);
      await run.feed(0, 3);
    }
    expect([run.instances() > 2, run.events('rescale').length]).toEqual([true, 1]);
    await run.expectExact();
  });

  it.each([1.2, 4])(
    'takes batches every %d s that are worked off in time for no overload',
    async (seconds) => {
      const run = await site();
      await run.feed(0, 4);
      for (let batch = 0; batch < 40 / seconds; batch++) {
        run.send(44 * seconds);
        await run.feed(0, seconds);
      }
      expect([...run.events('rescale'), ...run.events('health')]).toEqual([]);
    },
  );

  it('names an overload that comes in batches by the third of them', async () => {
    const run = await site({ effects: true });
    await run.feed(20, 15);
    for (const seconds of [5, 5, 3]) {
      run.send(400);
      await run.feed(0, seconds);
    }
    expect(run.overload()).toMatchObject({ step: 'lookup', cause: 'calls' });
  });

  it.each([
    [{ effects: true }, 'calls', 'because it has effects: if that is safe, set parallelism: { max }'],
    [{ options: { parallelism: 1 } }, 'calls', 'its parallelism is set to 1'],
    [{ onReading: ({ state }) => state.common() }, 'calls', 'it uses state.common()'],
    [{ onReading: ({ instance }) => instance }, 'calls', 'it reads context.instance'],
    [{ keys: 1 }, 'hot-key', 'with the key "0"'],
  ])('names within 5 s an overload that it may not cure: %j', async (setup, cause, text) => {
    const run = await site(setup);
    await run.feed(42, 10);
    await run.feed(70, 5);
    expect(run.overload()).toMatchObject({
      step: 'lookup',
      node: 'a',
      cause,
      message: expect.stringContaining(text),
    });
    expect(run.status().nodes[0].overloaded).toBe(true);
    await run.feed(70, 20);
    expect(run.events('health').filter((message) => message.includes('lookup'))).toHaveLength(1);
    await run.feed(10, 20);
    expect([run.overload(), run.status().nodes[0].overloaded, run.instances()]).toEqual([
      undefined,
      false,
      1,
    ]);
  });

  it('keeps within a stated range', async () => {
    const run = await site({ effects: true, options: { parallelism: { min: 2, max: 3 } } });
    await run.feed(200, 20);
    expect([run.instances(), run.overload().message]).toEqual([3, expect.stringContaining('a max of 3')]);
    await run.feed(1, 80);
    expect(run.instances()).toBe(2);
    await run.expectExact();
  });

  it('returns to one instance when a step first uses state.common()', async () => {
    let usesCommon = false;
    const run = await site({ onReading: ({ state }) => usesCommon && state.common() });
    await run.feed(140, 15);
    usesCommon = true;
    await run.feed(140, 10);
    expect([run.instances(), run.events('rescale')[1]]).toEqual([
      1,
      expect.stringContaining('state.common()'),
    ]);
    await run.expectExact();
  });

  it('undoes a scale-out that only makes the calls slower', async () => {
    const run = await site({ isShared: true });
    await run.feed(70, 60);
    expect([run.instances(), run.events('rescale').length]).toEqual([1, 2]);
    expect(run.overload().message).toContain('only made its calls slower');
    await run.expectExact();
  });
});

it('samples a steady rate evenly, and counts each tuple once, whenever the reports come', async () => {
  const run = await site();
  const samples = [run.sample()];
  for (const rate of [...Array(12).fill(20), 0, 0, 0, 0, 0, 2, 0, 0, 0, 0]) {
    await run.feed(rate, 1);
    samples.push(run.sample());
  }
  const { received } = run.status().tasks[0];
  const total = (of) => samples.reduce((sum, sample) => sum + of(sample), 0);
  expect(samples.slice(5, 12).map(({ input }) => input)).toEqual(Array(7).fill(expect.closeTo(19, -0.5)));
  expect([total(({ input }) => input), total(({ output }) => output)]).toEqual(
    Array(2).fill(expect.closeTo(received)),
  );
  expect(Histogram.of(samples.flatMap(({ histograms }) => histograms)).count).toBe(received);

  await run.feed(0, 60);
  expect(run.status()).toMatchObject({
    recentLatency: { p50: null },
    lastLatency: { p50: expect.closeTo(20, -1) },
  });
});
