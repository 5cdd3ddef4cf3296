// Tasks' stores with tiny limits, on a real folder and a real checkpoint store, beside a model in plain Maps.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as turn } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { Meter } from '../../src/platform/metrics/meter.js';
import { systemClock } from '../../src/platform/clock.js';
import { seededRandom } from '../../src/platform/random.js';
import { StateCache } from '../../src/state/cache.js';
import { KeyedStore } from '../../src/state/keyed-store.js';
import { StateQueries } from '../../src/state/query/queries.js';
import { answer } from '../../src/state/query/reader.js';
import { queryLastCheckpoint } from '../../src/server/job/stored-state.js';
import { TableFiles } from '../../src/state/table-files.js';
import { StateView } from '../../src/state/view.js';
import { CheckpointStore } from '../../src/stores/checkpoints/store.js';
import { DiskFolder } from '../../src/log/folder.js';
import { groupOf, NO_KEY, ownerOf } from '../../src/api/keys.js';
import { until } from '../support/basics.js';
import { memoryBlobs } from '../support/in-process/simulated.js';

const TINY = {
  cacheBytes: 20_000,
  indexBytes: 4_096,
  memtableRows: 24,
  memtableBytes: 4_000,
  tableBytes: 3_000,
};
const ID = { unit: 'step', operator: 'step', version: 1, implementations: ['only'] };

/** A step's instances on one node. */
async function stepWith(spec = {}, limits = TINY) {
  const root = mkdtempSync(join(tmpdir(), 'freshet-state-'));
  const blobs = memoryBlobs();
  const clock = {
    ...systemClock,
    after: (ms, action) => systemClock.after(Math.min(ms, step.maxWaitMs), action),
  };
  let [life, files, names, nodes] = [new AbortController(), undefined, 0, 0];
  const step = {
    blobs,
    cache: new StateCache(limits),
    meter: new Meter(),
    maxWaitMs: Infinity,
    fetched: [],
    problems: [],
    now: 0,
    /** From the last checkpoint. */
    async restart(parallelism = 1, { moved = false, only = undefined } = {}) {
      life.abort();
      life = new AbortController();
      if (moved || !files) {
        files?.close();
        step.folder = join(root, String(nodes++));
        files = new TableFiles(() => (step.disk = new DiskFolder(step.folder, 0, 64)), clock);
      }
      step.checkpoints = await CheckpointStore.takeOver(blobs, `owner${names++}`, (text) =>
        step.problems.push(text),
      );
      const { tables } = step.checkpoints;
      const [saved] = (await step.checkpoints.load(['step'])).states;
      step.tasks = [];
      for (const instance of only ?? Array(parallelism).keys()) {
        const epoch = life;
        const store = new KeyedStore(spec, {
          ...{ instance, parallelism, clock, signal: life.signal, meter: step.meter, hasCommon: true },
          warn: (text) => step.problems.push(text),
          reject: (_, reason) => step.problems.push(reason),
          disk: {
            cache: step.cache,
            files,
            archive: { put: tables.put, get: (name) => (step.fetched.push(name), tables.get(name)) },
            nextName: () => `tag-${names++}`,
            onLost: (error) => (step.problems.push(error.message), epoch.abort()),
          },
        });
        if (saved?.spilled) await store.fetch(saved);
        store.restore(saved?.chunks ?? []);
        const current = { key: () => step.key, now: () => step.now, cause: () => 0, isSpread: () => false };
        step.tasks.push({ store, view: new StateView(store, true, current) });
      }
    },
    /** One turn. The unkeyed state is broadcast. */
    async with(key, use) {
      step.key = key;
      const { tasks } = step;
      let result;
      for (const { store, view } of key === NO_KEY ? tasks : [tasks[ownerOf(groupOf(key), tasks.length)]]) {
        result = use(view.state);
        if (store.endTurn()) await store.flush().then(() => turn());
      }
      return result;
    },
    async checkpoint() {
      const parts = await Promise.all(step.tasks.map(({ store }) => store.snapshot()));
      const [chunks, spilled] = [
        parts.flatMap((part) => part.chunks),
        parts.flatMap((part) => part.spilled ?? []),
      ];
      const { query } = parts[0];
      await step.checkpoints.commit({
        states: [{ ...ID, chunks, spilled, query }],
        read: new Map(),
        written: new Map(),
      });
    },
    query: new StateQueries(
      {
        steps: ['step'],
        unitsOf: () => ['step'],
        read: async (_, read) =>
          answer(
            read,
            (group) => step.tasks[ownerOf(group, step.tasks.length)].store.reader(step.now),
            clock,
          ),
      },
      clock,
    ),
    storedBytes: () => [...blobs.files.values()].reduce((sum, bytes) => sum + bytes.length, 0),
  };
  onTestFinished(() => {
    life.abort();
    files.close();
    rmSync(root, { recursive: true });
  });
  await step.restart();
  return step;
}

async function fill(step, keys) {
  for (let i = 0; i < keys; i++, step.now++) await step.with(`k${i}`, (state) => state.set(i));
}

async function valuesOf(step, keys) {
  const values = [];
  for (let i = 0; i < keys; i++) values.push(await step.with(`k${i}`, (state) => state.get()));
  return values;
}

const upTo = (count) => [...Array(count).keys()];

it.each(upTo(Number(process.env.STATE_SEEDS ?? 4)))(
  'matches a model through spills, crashes, moves and rescaling: seed %i',
  async (seed) => {
    const random = seededRandom(seed);
    const below = (limit) => Math.floor(random() * limit);
    const step = await stepWith({}, seed % 4 === 3 ? {} : TINY);
    // The last two have one hash.
    const keys = [...upTo(150).map((i) => `ké${i}`), 'costarring', 'liquid'];
    let [model, saved] = [new Map(), new Map()];
    const of = (key) =>
      model.get(key) ??
      model.set(key, { value: undefined, list: [], map: new Map(), timers: new Map() }).get(key);
    const timerOf = (state, name) => (name ? state.named(name) : state);
    const changes = [
      (state, held, n) => (state.set({ n }), (held.value = { n })),
      (state, held, n) => held.value && (state.get().n = held.value.n = n),
      (state, held) => (state.delete(), (held.value = undefined), held.timers.delete('')),
      (state, held, n) => upTo(n % 90).forEach((i) => (state.list('l').push(i), held.list.push(i))),
      (state, held, n) => upTo(n % 90).forEach(() => expect(state.list('l').shift()).toBe(held.list.shift())),
      (state, held, n) =>
        upTo(n % 70).forEach((i) => (state.map('m').set(`${n + i}`, i), held.map.set(`${n + i}`, i))),
      (state, held, n) => {
        for (const [key] of state.map('m').entries()) if (key % 7 > n % 7) state.map('m').delete(key);
        for (const [key] of held.map) if (key % 7 > n % 7) held.map.delete(key);
      },
      (state, held) => (state.list('l').clear(), state.map('m').clear(), (held.list = []), held.map.clear()),
      (state, held, n) => {
        const name = ['', 'a', 'b'][n % 3];
        timerOf(state, name).wakeAt(step.now + 1 + n);
        held.timers.set(name, step.now + 1 + n);
      },
    ];

    async function fireTimers() {
      const fired = [];
      for (const { view } of step.tasks) {
        const times = [];
        for (let due; (due = view.firstDue(step.now));) {
          step.key = due.key;
          view.fire(due);
          if (due.name === undefined) continue;
          times.push(due.time);
          fired.push(`${due.key} ${due.name.slice(1)} ${due.time}`);
        }
        expect(times).toEqual(times.toSorted((a, b) => a - b));
      }
      const expected = [...model].flatMap(([key, { timers }]) =>
        [...timers].flatMap(([name, time]) =>
          time <= step.now && timers.delete(name) ? `${key} ${name} ${time}` : [],
        ),
      );
      expect(fired.sort()).toEqual(expected.sort());
    }

    for (let i = 1; i <= 1_500; i++, step.now++) {
      const key = keys.at(-1 - below(random() < 0.3 ? 3 : keys.length));
      await step.with(key, (state) => changes[below(changes.length)](state, of(key), below(500)));
      if (random() < 0.01) await step.with(NO_KEY, (state) => state.set((of(NO_KEY).value = i)));
      if (random() < 0.03) await fireTimers();
      if (random() < 0.03) await step.checkpoint().then(() => (saved = structuredClone(model)));
      if (i % 150 !== 0) continue;

      await step.restart(1 + below(3), { moved: random() < 0.5 });
      model = structuredClone(saved);
      const live = [...model].filter(
        ([key, { value, list, map, timers }]) =>
          key !== NO_KEY && (value || list.length + map.size + timers.size),
      );
      const common = of(NO_KEY).value;
      expect(step.tasks.reduce((sum, { store }) => sum + store.size - (common ? 1 : 0), 0)).toBe(live.length);
      for (const each of keys.filter(() => i === 1_500 || random() < 0.1)) {
        const { value, list, map } = of(each);
        const read = (state) => [
          state.get(),
          [...state.list('l')],
          new Map(state.map('m').entries()),
          state.common(),
        ];
        expect(await step.with(each, read)).toEqual([value, list, map, common]);
      }
    }
    expect(step.problems).toEqual([]);
    expect(step.fetched.length > 0).toBe(seed % 4 !== 3);
  },
);

it('keeps memory and disk bounded while keys are written again and again', async () => {
  const step = await stepWith();
  const stored = [];
  for (let round = 0; round < 6; round++) {
    await fill(step, 1_000);
    expect(step.cache.bytes).toBeLessThanOrEqual(TINY.cacheBytes);
    await step.checkpoint();
    await step.checkpoint();
    stored.push(step.storedBytes());
  }
  expect(Math.max(...stored)).toBeLessThan(2.5 * stored[0]);
  expect(step.tasks[0].store.size).toBe(1_000);
});

it('opens no folder for small state', async () => {
  const step = await stepWith({}, {});
  await fill(step, 10_000);
  await step.checkpoint();
  expect([step.disk, await step.blobs.list('tables/')]).toEqual([undefined, []]);
});

it('saves one change to a large list or map without the rest of it', async () => {
  const step = await stepWith({}, {});
  const add = (i) => (state) => (state.list('l').push(i), state.map('m').set(`${i}`, i));
  for (let i = 0; i < 50_000; i++) await step.with('k', add(i));
  const { store } = step.tasks[0];
  const savedBytes = async () =>
    (await store.snapshot()).chunks.reduce((sum, { bytes }) => sum + bytes.length, 0);
  await store.flush();
  await step.checkpoint();
  await step.with('k', add(-1));
  expect(await savedBytes()).toBeLessThan(2_000);
});

it('fetches only the tables of its own key groups, and none that its node has', async () => {
  const step = await stepWith();
  await fill(step, 3_000);
  await step.checkpoint();
  await step.restart();
  expect(step.fetched).toEqual([]);
  await step.restart(60, { moved: true, only: [7] });
  expect(step.fetched.length).toBeLessThan((await step.blobs.list('tables/')).length / 2);
});

it.each([
  [{ maxKeys: 100 }, 'evicted'],
  [{ ttlMs: 99 }, 'expired'],
])('forgets the longest unused keys on disk under %o, and counts them', async (spec, counter) => {
  const step = await stepWith(spec);
  await fill(step, 500);
  expect([step.tasks[0].store.size, step.meter[counter]]).toEqual([100, 400]);
  step.now--;
  expect(await valuesOf(step, 500)).toEqual(upTo(500).map((i) => (i < 400 ? undefined : i)));
});

it('converts values on disk for another implementation as they are read', async () => {
  const step = await stepWith();
  await fill(step, 300);
  step.tasks[0].store.adoptWith(String, true);
  expect(await valuesOf(step, 300)).toEqual(upTo(300).map(String));
});

it('waits while the disk is short, and loses nothing', async () => {
  const step = await stepWith();
  await fill(step, 100);
  step.maxWaitMs = 5;
  step.disk.claim = () => {
    throw new Error('the disk is full');
  };
  let isDone = false;
  const filling = fill(step, 300).then(() => (isDone = true));
  await until(() => step.problems.filter((text) => text.includes('input is held back')).length > 2);
  expect(isDone).toBe(false);
  step.disk.claim = () => {};
  await filling;
  expect(await valuesOf(step, 300)).toEqual(upTo(300));
});

it("stops at a damaged copy of a table, and recovers from the checkpoint store's", async () => {
  const step = await stepWith();
  await fill(step, 300);
  await step.checkpoint();
  const [name] = readdirSync(step.folder).filter((file) => step.blobs.files.has(`tables/${file}`));
  writeFileSync(join(step.folder, name), readFileSync(join(step.folder, name)).fill(7, 30, 34));
  await step.restart();
  await valuesOf(step, 300);
  expect(step.problems).toEqual([expect.stringContaining(`${name} is damaged`)]);
  await step.restart();
  expect([await valuesOf(step, 300), step.fetched.includes(name)]).toEqual([upTo(300), true]);
});

it('goes back a checkpoint from a damaged table that only the newest needs, and refuses one that both need', async () => {
  const step = await stepWith();
  await fill(step, 10);
  await step.checkpoint();
  const damage = async () =>
    step.blobs.files.set((await step.blobs.list('tables/')).at(-1), Buffer.from('rubbish'));
  await fill(step, 300);
  await step.checkpoint();
  await damage();
  await step.restart(1, { moved: true });
  expect([step.tasks[0].store.size, step.problems]).toEqual([
    10,
    [expect.stringContaining('checkpoint before it')],
  ]);

  await fill(step, 300);
  await step.checkpoint();
  await step.checkpoint();
  await damage();
  await expect(step.restart(1, { moved: true })).rejects.toThrow(/is corrupt: restore the checkpoints/);
});

/** `between` runs after each page. */
async function listed(query, options = {}, between = async () => {}) {
  const entries = [];
  let cursor;
  do {
    const page = await query.list('step', { ...options, cursor });
    entries.push(...page.entries);
    ({ cursor } = page);
    await between();
  } while (cursor);
  return entries.map(({ key, value }) => [key, value]).sort();
}

const LARGE_TABLES = {
  ...TINY,
  memtableRows: 2_000,
  memtableBytes: 2 ** 20,
  cacheBytes: 2 ** 20,
  tableBytes: 100_000,
};

it('finds, lists and expires keys whose indexes are many times the page cache', async () => {
  const step = await stepWith({ ttlMs: 20_000 }, LARGE_TABLES);
  await fill(step, 12_000);
  await step.checkpoint();
  await step.restart(1, { moved: true });
  expect(await listed(step.query, { limit: 500 })).toEqual(
    upTo(12_000)
      .map((i) => [`k${i}`, i])
      .sort(),
  );

  step.now = 23_000;
  for (const i of upTo(2_000)) await step.with(`new${i}`, (state) => state.set(i));
  expect(step.meter.expired).toBe(3_000);
  expect(await valuesOf(step, 12_000)).toEqual(upTo(12_000).map((i) => (i < 3_000 ? undefined : i)));
  expect(step.problems).toEqual([]);
});

it('never takes a damaged page of a filter to mean that a key is absent', async () => {
  const step = await stepWith({}, LARGE_TABLES);
  await fill(step, 1_500);
  await step.tasks[0].store.flush();
  await step.checkpoint();
  const [name] = readdirSync(step.folder).filter((file) => step.blobs.files.has(`tables/${file}`));
  const bytes = readFileSync(join(step.folder, name));
  const summaryStart = bytes.length - 12 - bytes.readUInt32LE(bytes.length - 12);
  writeFileSync(join(step.folder, name), bytes.fill(0, summaryStart - 200, summaryStart - 100));
  await step.restart();
  await valuesOf(step, 1_500);
  expect(step.problems).toEqual([expect.stringContaining(`${name} is damaged`)]);
  await step.restart();
  expect(await valuesOf(step, 1_500)).toEqual(upTo(1_500));
});

it('lists each key once while keys are rewritten, flushed, moved and rescaled between pages', async () => {
  const step = await stepWith();
  const random = seededRandom(1);
  // The last two have one hash.
  const keys = [...upTo(400).map((i) => `k${i}`), 'costarring', 'liquid'];
  for (const key of [...keys, 'gone']) await step.with(key, (state) => state.set(key));
  await step.with('gone', (state) => state.delete());
  const expected = keys.map((key) => [key, key]).sort();
  let pages = 0;
  async function churn() {
    for (let i = 0; i < 10; i++)
      await step.with(keys[Math.floor(random() * keys.length)], (state) => state.get());
    if (++pages % 15 > 0) return;
    await step.checkpoint();
    await step.restart(1 + ((pages / 15) % 3), { moved: true });
  }
  expect(await listed(step.query, { limit: 7 }, churn)).toEqual(expected);
  expect(await listed(step.query, { limit: 1 })).toEqual(expected);
  await step.checkpoint();
  const stored = await queryLastCheckpoint(step.blobs);
  expect(await listed(stored, { limit: 50 })).toEqual(expected);
  for (const query of [step.query, stored]) {
    expect(await listed(query, { prefix: 'k39' })).toEqual(expected.filter(([key]) => key.startsWith('k39')));
    expect(await query.get('step', 'liquid')).toEqual({ key: 'liquid', value: 'liquid' });
    await expect(query.get('step', 'gone')).rejects.toThrow('has no key "gone"');
  }
});

it('hides expired keys from a query, and caches, renews and expires nothing', async () => {
  const step = await stepWith({ ttlMs: 1_000 });
  step.now = Date.now() - 1e6;
  await step.with('waits', (state) => (state.set(1), state.wakeAt(Date.now() + 1e6)));
  await step.with('long', (state) =>
    upTo(200).forEach((i) => (state.list('l').push(i), state.map('m').set(`${i}`, i))),
  );
  await fill(step, 300);
  await step.checkpoint();
  const traces = () => [step.cache.bytes, step.meter.expired, step.tasks[0].store.size];
  const before = traces();
  const { value } = await step.query.get('step', 'long');
  expect(value).toEqual({ l: upTo(200), m: { ...upTo(200) } });
  step.now += 900;
  expect(await listed(step.query)).toHaveLength(101);
  await expect(step.query.get('step', 'k0')).rejects.toThrow('has no key');
  expect(traces()).toEqual(before);
  expect((await step.tasks[0].store.snapshot()).chunks).toEqual([]);
  expect(await listed(await queryLastCheckpoint(step.blobs))).toEqual([['waits', 1]]);
});

it('knows which keys have an open alert, through flushes, evictions, moves and rescalings', async () => {
  const alert = ({ since }) => (since === undefined ? undefined : { kind: 'test', since });
  const step = await stepWith({ alert, maxKeys: 150 });
  step.maxWaitMs = 0;
  const random = seededRandom(5);
  async function listed(options) {
    const entries = [];
    let page;
    do {
      page = await step.query.list('step', { ...options, limit: 7, cursor: page?.cursor });
      entries.push(...page.entries);
    } while (page.cursor);
    return entries
      .flatMap(({ key, value }) => (value.since === undefined ? [] : `${key} ${value.since}`))
      .sort();
  }

  for (const parallelism of [3, 1, 2]) {
    for (let turns = 0; turns < 500; turns++, step.now++) {
      const [key, choice] = [`k${Math.floor(random() * 300)}`, random()];
      await step.with(key, (state) => {
        if (choice < 0.1) return state.delete();
        if (!state.get()) state.set({});
        state.get().since = choice < 0.5 ? step.now : undefined;
      });
      if (turns !== 450) continue;
      await step.checkpoint();
      await step.restart(parallelism, { moved: true });
    }
    await until(() => step.tasks.every(({ store }) => store.alerts.isComplete));
    const open = await listed();
    expect(open.length).toBeGreaterThan(40);
    expect(await listed({ alerts: true })).toEqual(open);
    expect(step.tasks.reduce((sum, { store }) => sum + store.alerts.size, 0)).toBe(open.length);
  }
  expect(step.meter.evicted).toBeGreaterThan(0);
});
