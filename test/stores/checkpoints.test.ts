import { crc32 } from 'node:zlib';
import { describe, expect, it, vi } from 'vitest';
import { defineOperator, defineSink, defineSource, topology } from '../../src/index.js';
import { assignState } from '../../src/checkpoint/state-assignment.js';
import { Fenced } from '../../src/stores/checkpoints/epochs.js';
import { listMetadataFiles, MetadataFile } from '../../src/stores/checkpoints/metadata-file.js';
import { CheckpointStore } from '../../src/stores/checkpoints/store.js';
import { memoryBlobs } from '../support/in-process/simulated.js';

const SCOPE = ['<in', 'sum'];

/** Reads up to `position`, and writes key group `group` of the step "sum". */
function commit(store, position, { group = 0, version = 1, full = true } = {}) {
  const chunks = [{ group, full, bytes: Buffer.from([position]) }];
  const state = { unit: 'sum', operator: 'sum', version, implementations: ['plain'], chunks };
  return store.commit({
    states: [state],
    read: new Map([['in', { logId: 'log', session: 'session', position }]]),
    written: new Map(),
  });
}

async function contentOf(store) {
  const { states, read } = await store.load(SCOPE);
  const state = states.flatMap(({ chunks }) => chunks.map(({ bytes }) => bytes[0]));
  return { position: read.get('in')?.position, state };
}

async function setUp(...positions) {
  const blobs = memoryBlobs();
  const warnings = [];
  let owners = 0;
  const takeOver = () => CheckpointStore.takeOver(blobs, `owner${owners++}`, (text) => warnings.push(text));
  const store = await takeOver();
  for (const position of positions) await commit(store, position);
  const names = () => blobs.list('checkpoints/');
  return { blobs, store, takeOver, warnings, names };
}

describe('the checkpoint store', () => {
  it('keeps two checkpoints, and older files only while they hold state', async () => {
    const { store, takeOver, names } = await setUp(1, 2, 3, 4);
    expect(await names()).toHaveLength(2);
    for (const group of [1, 2, 1]) await commit(store, 10 + group, { group });
    expect(await contentOf(await takeOver())).toEqual({ position: 11, state: [4, 12, 11] });
  });

  it('deletes the files of busy key groups while other groups stay idle', async () => {
    const { store, takeOver, names } = await setUp(1);
    for (let i = 2; i <= 30; i++) await commit(store, i, { group: 119, full: i % 4 === 0 });
    expect(await names()).toHaveLength(4);
    expect(await contentOf(await takeOver())).toEqual({ position: 30, state: [1, 28, 29, 30] });
  });

  it("keeps a failed commit's tables for its retry, though another region commits in between", async () => {
    const { blobs, store } = await setUp(1);
    const bytes = Buffer.from('rows');
    await store.tables.put('a.table', bytes);
    const spilled = [{ runs: [{ tables: [{ name: 'a.table', crc: crc32(bytes) }] }] }];
    const state = { unit: 'large', operator: 'large', version: 1, implementations: [], chunks: [], spilled };
    const checkpoint = { states: [state], read: new Map(), written: new Map() };
    vi.spyOn(blobs, 'put').mockRejectedValueOnce(new Error('the store timed out'));
    await expect(store.commit(checkpoint)).rejects.toThrow('timed out');
    await commit(store, 2);
    await store.commit(checkpoint);
    expect(await blobs.list('tables/')).toEqual(['tables/a.table']);

    await store.discard(['large']);
    expect(await blobs.list('tables/')).toEqual([]);
  });

  it('forgets every group of a state that it adopts in place of its own', async () => {
    const [{ store, takeOver }, other] = [await setUp(1), await setUp()];
    await commit(other.store, 2, { group: 7 });
    await store.importState(await other.store.load(SCOPE));
    expect(await contentOf(await takeOver())).toEqual({ position: 2, state: [2] });
  });

  it.each([
    ['a changed byte', (bytes) => bytes.map((byte, i) => (i === bytes.length - 1 ? byte ^ 1 : byte))],
    ['a changed version', (bytes) => bytes.map((byte, i) => (i === 4 ? 3 : byte))],
    ['a lost end', (bytes) => bytes.subarray(0, 20)],
    ['no content', () => Buffer.alloc(0)],
  ])('falls back from a checkpoint with %s to the one before', async (_, damage) => {
    const { blobs, takeOver, warnings, names } = await setUp(1, 2, 3);
    const newest = (await names()).at(-1);
    blobs.files.set(newest, damage(blobs.files.get(newest)));
    const store = await takeOver();
    expect(await contentOf(store)).toEqual({ position: 2, state: [2] });
    expect(warnings).toEqual([`${newest} is corrupt, so the checkpoint before it is used`]);
    await commit(store, 4);
    expect(await contentOf(await takeOver())).toEqual({ position: 4, state: [4] });
  });

  it('refuses to start from nothing when both are corrupt', async () => {
    const { blobs, takeOver, names } = await setUp(1, 2, 3);
    for (const name of await names()) blobs.files.set(name, Buffer.from('rubbish'));
    await expect(takeOver()).rejects.toThrow('the last two checkpoints are corrupt');
  });

  it('refuses a newer format, and does not take it for damage', async () => {
    const { blobs, takeOver, names } = await setUp(1, 2);
    const newest = blobs.files.get((await names()).at(-1));
    newest[4] = 3;
    newest.writeUInt32LE(crc32(newest.subarray(9), 2), 5);
    await expect(takeOver()).rejects.toThrow('needs a newer Freshet');
  });

  it('reuses no epoch when the claims are gone', async () => {
    const { blobs, store, takeOver } = await setUp();
    await store.epochs.claim();
    await commit(store, 1);
    for (const name of await blobs.list('epochs/')) await blobs.delete(name);
    await commit(await takeOver(), 2);
    expect(await contentOf(await takeOver())).toEqual({ position: 2, state: [2] });
  });

  it('fences the owner before, whose late write changes nothing', async () => {
    const { store, takeOver } = await setUp(1);
    const successor = await takeOver();
    await commit(successor, 2);
    await expect(commit(store, 9)).rejects.toThrow(Fenced);
    await expect(store.epochs.claim()).rejects.toThrow(Fenced);
    expect(await contentOf(await takeOver())).toEqual({ position: 2, state: [2] });
  });

  it('lets one of two that take over at once have it', async () => {
    const { takeOver } = await setUp(1);
    const claims = [takeOver(), takeOver()].map(async (store) => (await store).epochs.claim());
    const outcomes = await Promise.allSettled(claims);
    expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  });

  it('hides from a successor a checkpoint that seemed to fail, once a region has gone back past it', async () => {
    const { blobs, store, takeOver } = await setUp(1);
    const { put } = blobs;
    blobs.put = (name, bytes) => put(name, bytes).then(() => Promise.reject(new Error('timed out')));
    await expect(commit(store, 2)).rejects.toThrow('timed out');
    blobs.put = put;
    expect(await contentOf(store)).toEqual({ position: 1, state: [1] });
    expect(await contentOf(await takeOver())).toEqual({ position: 1, state: [1] });
  });
});

describe('a metadata file', () => {
  it('outlives damage to either of its files, one after the other, and tells of damage to both', async () => {
    const [blobs, warnings] = [memoryBlobs(), []];
    const metadata = new MetadataFile(blobs, 'homes', (text) => warnings.push(text));
    await metadata.write('content');
    const files = await blobs.list('');
    for (const damage of [(file) => blobs.delete(file), (file) => blobs.put(file, Buffer.from('rubbish'))]) {
      for (const file of files) {
        await damage(file);
        expect([await listMetadataFiles(blobs), await metadata.read(), warnings]).toEqual([
          ['homes'],
          'content',
          [],
        ]);
      }
    }
    for (const file of files) await blobs.put(file, Buffer.alloc(0));
    expect([await metadata.read(), warnings]).toEqual([
      undefined,
      [expect.stringContaining('"homes" is corrupt')],
    ]);
  });
});

describe('state that no longer fits', () => {
  const withStep = (name, version) =>
    topology('sums', (t) =>
      t
        .source('in', defineSource('none', { open() {} }))
        .pipe(name, defineOperator('sum', { state: { version }, implementations: { plain: () => (x) => x } }))
        .sink('out', defineSink('none', { open() {} })),
    );

  it('is kept through later checkpoints, and used again if its step returns', async () => {
    const { store, takeOver } = await setUp(1);

    for (const position of [2, 3, 4]) await commit(store, position, { version: 2 });
    const stored = await (await takeOver()).load(SCOPE);
    const restoredAt = (version) =>
      assignState(withStep('sum', version), stored, [{ unit: { id: 'sum', step: 'sum' } }]).states.map(
        ({ chunks }) => chunks[0].bytes[0],
      );
    expect([restoredAt(1), restoredAt(2), restoredAt(3)]).toEqual([[1], [4], []]);
  });
});
