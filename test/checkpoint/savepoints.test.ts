import { map } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { defineOperator } from '../../src/index.js';
import { decode } from '../../src/platform/codec.js';
import { readLetters } from '../../src/stores/checkpoints/letters.js';
import { peekManifest } from '../../src/stores/checkpoints/store.js';
import { simulatedCluster } from '../support/in-process/simulated-cluster.js';
import { memoryBlobs } from '../support/in-process/simulated.js';

const SMALL_LOG = { maxBytes: 2 ** 16 };
const IN_TABLES = { stateLimits: { cacheBytes: 2_000, memtableRows: 3, tableBytes: 200 } };
const KEYS = 10;

/** Adds `step` to its key's total for each reading. */
const counting = (step) =>
  defineOperator('count', {
    state: {},
    implementations: {
      plain: ({ state }) =>
        map((reading) => {
          if (reading.failsAt?.includes(step)) throw new Error('it has a bug');
          state.set((state.get() ?? 0) + step);
          return { ...reading, total: state.get() };
        }),
    },
  });

const keyed = (input) => input.keyBy(({ n }) => n % KEYS);
const good = (input) => keyed(input).pipe('count', counting(1));
const bad = (input) => keyed(input).pipe('count', counting(100));

/** A cluster that is sent numbered readings. They fill a small log's segment every dozen. */
function site(build, log = SMALL_LOG, ends = {}, world = IN_TABLES) {
  const cluster = simulatedCluster(build, ends, log, world);
  let sent = 0;
  const store = () =>
    memoryBlobs(
      new Map([...cluster.disk.blobs].map(([name, bytes]) => [name.replace('/data/site/state/', ''), bytes])),
    );
  return Object.assign(cluster, {
    async feed(count) {
      for (let i = 0; i < count; i++) {
        cluster.send({ n: sent++, padding: 'x'.repeat(600) });
        await cluster.pass(300);
      }
      await cluster.pass(3_000);
    },
    async deploy(next, savepoints, setup = {}) {
      await cluster.stop();
      cluster.build = next;
      cluster.results.length = cluster.ids.length = 0;
      await cluster.start(undefined, { savepoints, ...setup });
    },
    /** The results that a version which had always counted rightly would give, from reading `from` on. */
    expected: (from) =>
      Array.from({ length: sent - from }, (_, i) => [from + i, Math.floor((from + i) / KEYS) + 1]),
    totals: () => cluster.results.map(({ n, total }) => [n, total]),
    files: (folder) => [...store().files.keys()].filter((name) => name.startsWith(folder)),
    async letters() {
      const files = (await peekManifest(store())).letters.files;
      const letters = await Promise.all(files.map((file) => readLetters(store(), file)));
      return letters.flat().map(({ value }) => decode(value).name);
    },
  });
}

async function afterBadDeploy(cluster, next = bad, setup = {}) {
  await cluster.start();
  await cluster.feed(25);
  await cluster.deploy(next, { take: 1 }, setup);
  await cluster.feed(50);
  return cluster;
}

describe('restoring a savepoint', () => {
  it('processes the input since again, on the earlier state and with the same ids', async () => {
    const cluster = await afterBadDeploy(site(good));
    const ids = [...cluster.ids];
    expect(cluster.gatewayDisk.firstPositionOf('source-in')).toBeGreaterThan(25);
    await cluster.deploy(good, { take: 2, restore: 1 });
    expect(cluster.ids).toEqual(ids);
    await cluster.feed(5);
    expect(cluster.totals()).toEqual(cluster.expected(25));
    expect(cluster.lines.filter((line) => line.includes('warn'))).toEqual([]);
  });

  it('reads what a buffer held then, and nothing that it was given since', async () => {
    const buffered = (build) => (input) => build(input).buffer('spill', SMALL_LOG);
    const cluster = site(buffered(good));
    cluster.isSinkUp = false;
    await cluster.start();
    await cluster.feed(25);
    await cluster.deploy(buffered(bad), { take: 1 });
    cluster.isSinkUp = true;
    await cluster.pass(60_000);
    await cluster.feed(40);
    expect(cluster.gatewayDisk.firstPositionOf('buffer-spill')).toBeGreaterThan(25);
    cluster.isSinkUp = false;
    await cluster.feed(5);

    await cluster.deploy(buffered(good), { restore: 1 });
    await cluster.deploy(buffered(good));
    cluster.isSinkUp = true;
    await cluster.pass(60_000);
    await cluster.feed(5);
    expect(cluster.totals()).toEqual(cluster.expected(0));
  });

  it('undoes renamed, added and discarded steps, and can itself be undone', async () => {
    const log = { ...SMALL_LOG };
    const cluster = site(good, log);
    const changed = (input) => keyed(input).pipe('tally', counting(100)).buffer('spill');
    const useSource = (name, was) => ([cluster.sourceName, log.was] = [name, was]);
    await cluster.start();
    await cluster.feed(25);
    useSource('input', 'in');
    await cluster.deploy(changed, { take: 1 }, { leftovers: { discard: ['count'], onlyWarn: false } });
    await cluster.feed(40);

    useSource('in');
    await cluster.deploy(good, { take: 2, restore: 1 });
    await cluster.feed(10);
    expect(cluster.totals()).toEqual(cluster.expected(25));

    useSource('input', 'in');
    await cluster.deploy(changed, { undo: 2 });
    expect(cluster.totals()).toEqual(Array.from({ length: 10 }, (_, i) => [65 + i, 500]));
    expect(cluster.files('savepoints/')).toHaveLength(1);
  });

  it('lists the dead letters of then, and what sources have refused since', async () => {
    const cluster = site(good);
    await cluster.start();
    cluster.send({ n: 0, name: 'old', failsAt: [1] });
    await cluster.deploy(bad, { take: 1 });
    void cluster.reject({ n: 0, name: 'refused and replayed' });
    await cluster.pass(3_000);
    void cluster.commands().replayLetters({});
    await cluster.pass(3_000);
    cluster.send({ n: 0, name: 'cured', failsAt: [100] });
    cluster.send({ n: 0, name: 'incurable', failsAt: [1, 100] });
    void cluster.reject({ n: 0, name: 'refused' });
    await cluster.pass(3_000);
    expect((await cluster.letters()).sort()).toEqual(['cured', 'incurable', 'refused']);

    for (let repeats = 0; repeats < 2; repeats++) {
      await cluster.deploy(good, { restore: 1 });
      expect(await cluster.letters()).toEqual(['old', 'refused and replayed', 'refused', 'incurable']);
      expect(cluster.totals()).toEqual([[0, 1]]);
    }
  });

  it('counts exactly however often the coordinator is killed on the way', async () => {
    const buffered = (build) => (input) => build(input).buffer('spill');
    const cluster = await afterBadDeploy(site(buffered(good)), buffered(bad));
    await cluster.stop();
    cluster.build = buffered(good);
    const request = { savepoints: { take: 2, restore: 1 } };
    for (let effects = 10; effects < 150; effects += 5) {
      await cluster.start(undefined, request, 0);
      await cluster.crashAfter(effects);
    }
    // The last kills came late enough to interrupt the processing as well.
    expect(cluster.totals().at(-1)[1]).toBeLessThan(100);
    cluster.results.length = 0;
    await cluster.start(undefined, request);
    await cluster.feed(5);
    expect(cluster.totals()).toEqual(cluster.expected(25));
  });
});

describe('a restore is refused, with nothing changed,', () => {
  async function expectRefusal(cluster, reason, current = bad) {
    await cluster.stop();
    const before = [cluster.files('checkpoints/'), cluster.files('savepoints/')];
    cluster.build = good;
    await cluster.start(undefined, { savepoints: { take: 9, restore: 1 } });
    expect(cluster.failure).toMatch(reason);
    expect([cluster.files('checkpoints/'), cluster.files('savepoints/')]).toEqual(before);
    await cluster.deploy(current, { undo: 9 });
    expect([cluster.failure, cluster.results]).toEqual([undefined, []]);
  }

  it('if the input since is no longer kept', async () => {
    const cluster = await afterBadDeploy(site(good, { ...SMALL_LOG, keepMs: 0 }));
    await expectRefusal(cluster, /"in" no longer keeps \d+ of the records since/);
  });

  it('if a table that only the savepoint lists is damaged', async () => {
    const cluster = site(good);
    await cluster.start();
    await cluster.feed(25);
    await cluster.stop();
    const saved = [...cluster.disk.blobs.keys()].filter((name) => name.includes('/tables/'));
    const other = (input) => keyed(input).pipe('other', counting(1));
    cluster.build = other;
    const leftovers = { discard: ['count'], onlyWarn: false };
    await cluster.start(undefined, { savepoints: { take: 1 }, leftovers });
    for (const name of saved) if (cluster.disk.blobs.has(name)) cluster.disk.blobs.set(name, Buffer.of(1));
    await expectRefusal(cluster, /tables\/.* is corrupt/, other);
  });

  it('if another source has taken the input', async () => {
    const cluster = site(good);
    await cluster.start();
    cluster.sourceName = 'other';
    await cluster.deploy(bad, { take: 1 });
    await cluster.feed(1);
    cluster.sourceName = 'in';
    await cluster.deploy(good, { restore: 1 });
    expect(cluster.failure).toMatch('"other" may have taken input in place of "in"');
  });

  it('if the deploy deleted the state', async () => {
    const cluster = site(good);
    await cluster.start();
    await cluster.deploy(bad, { take: 1 }, { fresh: true });
    await expectRefusal(cluster, 'that deploy deleted it with --fresh');
  });

  it('if a node keeps state by itself', async () => {
    const on = 'gateway';
    const pinned = (input) => keyed(input).pipe('count', counting(1), { on });
    const cluster = site(pinned, SMALL_LOG, { on });
    await cluster.start();
    await cluster.deploy(pinned, { take: 1 });
    await cluster.deploy(pinned, { restore: 1 });
    expect(cluster.failure).toMatch('node gateway keeps the state of a standalone region');
  });
});

it('keeps three savepoints for a week, and then deletes their files', async () => {
  const cluster = site(good, SMALL_LOG, {}, {});
  await cluster.start();
  for (const take of [1, 2, 3, 4]) {
    await cluster.feed(KEYS);
    await cluster.deploy(good, { take });
  }
  expect(cluster.files('savepoints/').map((name) => name.at(-1))).toEqual(['2', '3', '4']);
  const before = cluster.files('checkpoints/');
  await cluster.stop();
  await cluster.pass(7 * 86_400_000);
  await cluster.start(undefined, {}, 15_000);
  expect(cluster.files('savepoints/')).toEqual([]);
  expect(cluster.files('checkpoints/').length).toBeLessThan(before.length);
  await cluster.deploy(good, { restore: 4 });
  expect(cluster.failure).toMatch('its savepoint is gone');
});
