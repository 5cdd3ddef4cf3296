import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { decode } from '../../src/platform/codec.js';
import { DirectoryBlobStore } from '../../src/stores/blobs/directory.js';
import { lettersIn, purgeLetters, selectLetters } from '../../src/stores/checkpoints/letter-reader.js';
import { totalOf } from '../../src/stores/checkpoints/letters.js';
import { CheckpointStore } from '../../src/stores/checkpoints/store.js';
import { contentOf } from '../../src/api/letter.js';
import { tempDir } from '../support/basics.js';

const maxBytes = 2 ** 16;
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);
const letter = (n, padding = '') => ({ time: n, step: 'a', key: padding, ...contentOf(n, 'no') });

async function setUp(Blobs = DirectoryBlobStore) {
  const [folder, warnings] = [tempDir(), []];
  const store = await CheckpointStore.takeOver(new Blobs(folder), 'me', (text) => warnings.push(text));
  const add = (from, to) => store.changeLetters({ added: range(from, to).map((n) => letter(n)), maxBytes });
  async function values(between = () => {}) {
    const all = [];
    for await (const batch of selectLetters(lettersIn(store), {})) {
      all.push(...batch.map(({ value }) => decode(value)));
      await between();
    }
    return all;
  }
  return { folder, store, warnings, add, values };
}

it('evicts the oldest letters at the cap, counts them, and keeps one that is larger than the cap', async () => {
  const { store, add, values } = await setUp();
  await add(0, 4_000);
  const { files, evicted } = store.manifest.letters;
  expect(totalOf(files, 'bytes')).toBeLessThanOrEqual(maxBytes);
  expect(totalOf(files, 'bytes')).toBeGreaterThan(0.9 * maxBytes);
  expect(await values()).toEqual(range(evicted, 4_000));

  await store.changeLetters({ added: [letter(-1, 'x'.repeat(2 * maxBytes))], maxBytes });
  expect([await values(), store.manifest.letters.evicted]).toEqual([[-1], 4_000]);
});

/** A store on a disk of 256 KiB, of which others use `disk.others`. */
function onSmallDisk(disk) {
  return class extends DirectoryBlobStore {
    space() {
      const files = readdirSync(this.root, { recursive: true }).map((name) =>
        statSync(join(this.root, name)),
      );
      const used = files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), disk.others);
      return { free: 2 ** 18 - used, headroom: 2 ** 14 };
    }

    put(name, bytes) {
      disk.leastFree = Math.min(disk.leastFree, this.space().free - bytes.length);
      return super.put(name, bytes);
    }
  };
}

it('leaves the logs their room on a disk that is smaller than the cap', async () => {
  const disk = { others: 0, leastFree: Infinity };
  const { store, values } = await setUp(onSmallDisk(disk));
  const add = (from, to) =>
    store.changeLetters({
      added: range(from, to).map((n) => letter(n, 'x'.repeat(1_000))),
      maxBytes: 2 ** 28,
    });
  for (const [from, to] of [
    [0, 150],
    [150, 300],
    [300, 301],
    [301, 700],
    [700, 750],
  ])
    await add(from, to);
  expect(disk.leastFree).toBeGreaterThan(2 ** 14);
  const { evicted } = store.manifest.letters;
  expect(750 - evicted).toBeGreaterThan(150);
  expect(await values()).toEqual(range(evicted, 750));

  // When something else fills the disk, a new letter costs no more than its own room.
  disk.others = store.blobs.space().free - 2 ** 14;
  for (const n of range(750, 755)) await add(n, n + 1);
  expect(store.manifest.letters.evicted - evicted).toBeLessThan(20);
});

it('keeps a trickle of letters in few files, and leaves none after a purge', async () => {
  const { folder, store, add, values } = await setUp();
  for (const n of range(0, 20)) await add(n, n + 1);
  expect(store.manifest.letters.files.length).toBeLessThanOrEqual(4);
  expect(await purgeLetters(store, { from: 5, to: 15 })).toBe(10);
  expect(await values()).toEqual([...range(0, 5), ...range(15, 20)]);
  await purgeLetters(store, {});
  expect(readdirSync(folder)).not.toContain('letters');
});

it('lists each letter once while its file is being replaced', async () => {
  const { store, add, values } = await setUp();
  await add(0, 100);
  const removed = [100, 99];
  const replaceLastFile = async () => {
    for (const id of removed.splice(0)) await store.changeLetters({ removed: [id] });
  };
  expect(await values(replaceLastFile)).toEqual(range(0, 98));
});

it('counts a damaged file as lost, and goes on storing letters', async () => {
  const { folder, store, warnings, add, values } = await setUp();
  await add(0, 2);
  writeFileSync(join(folder, store.manifest.letters.files[0].name), 'damage');
  await add(2, 4);
  expect([await values(), store.manifest.letters.evicted]).toEqual([[2, 3], 2]);
  expect(warnings).toEqual([expect.stringContaining('2 dead letters are lost')]);
});

it('stores what a source rejects once, though the broker sends it again', async () => {
  const { store, values } = await setUp();
  const send = (n, receipt, mayRepeat) =>
    store.changeLetters({ added: [{ ...letter(n), task: { node: 'a' }, sending: { receipt, mayRepeat } }] });
  await send(1, 7, false);
  await send(1, 7, true);
  expect(await values()).toEqual([1]);
  await send(1, 7, false);
  await send(1, 8, true);
  await send(2, 7, true);
  expect(await values()).toEqual([1, 1, 1, 2]);
});

it('describes a value that cannot be encoded', () => {
  const value = { sensor: 'a' };
  value.self = value;
  const content = contentOf(value, 'no');
  expect([content.kind, decode(content.value)]).toEqual(['text', expect.stringContaining("sensor: 'a'")]);
});
