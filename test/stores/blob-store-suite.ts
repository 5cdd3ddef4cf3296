import { Rejection } from 'freshet';
import { expect, it } from 'vitest';

const bytes = (text) => Buffer.from(text);
const textOf = async (store, name) => Buffer.from(await store.get(name)).toString();

const ODD_NAMES = [
  ...[
    'up/..',
    '.',
    '../../outside',
    '/rooted',
    'x/../y',
    'double//slash',
    'trailing/',
    '.hidden',
    '.draft-1',
  ],
  ...['a b+c', 'q?x=1&y#z', '<&amp;>"\'', '%2E', '%_', '%', 'back\\slash', 'nul\0', 'line\nbreak', '!(*)~'],
  ...[
    '__proto__',
    '冷蔵庫/температура 🌡',
    ' padded ',
    '\uffff',
    'n'.repeat(800),
    '温'.repeat(200),
    `${'m'.repeat(250)}..`,
  ],
];

/** What every blob store must do. `open` gives an empty one. */
export function blobStoreSuite(open) {
  it('stores, replaces and deletes', async () => {
    const store = open();
    expect(await store.get('a/b')).toBeUndefined();
    expect(await store.list('')).toEqual([]);
    await store.put('a/b', bytes('one'));
    await store.put('a/b', bytes('two'));
    expect(await textOf(store, 'a/b')).toBe('two');
    await store.delete('a/b');
    await store.delete('a/b');
    expect(await store.get('a/b')).toBeUndefined();
    expect(await store.list('')).toEqual([]);
  });

  it('keeps empty blobs, large ones, and views of a larger buffer', async () => {
    const store = open();
    const large = new Uint8Array(3_000_000).map((_, i) => i % 251);
    for (const content of [new Uint8Array(), large, large.subarray(7, 20)]) {
      await store.put('blob', content);
      expect(Buffer.compare(await store.get('blob'), content)).toBe(0);
    }
  });

  it('gives a name to exactly one of those who race for it', async () => {
    const store = open();
    const won = await Promise.all([...'01234567'].map((racer) => store.putIfAbsent('epoch/1', bytes(racer))));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect(await textOf(store, 'epoch/1')).toBe(String(won.indexOf(true)));
  });

  it('lists by any prefix, in order', async () => {
    const store = open();
    for (const name of ['b/2', 'b/10', 'b/c/1', 'bb', 'a']) await store.put(name, bytes(name));
    expect(await store.list('b')).toEqual(['b/10', 'b/2', 'b/c/1', 'bb']);
    expect(await store.list('b/')).toEqual(['b/10', 'b/2', 'b/c/1']);
    expect(await store.list('b/1')).toEqual(['b/10']);
    expect(await store.list('a/')).toEqual([]);
    expect(await store.get('b')).toBeUndefined();
  });

  it('says when each blob was written', async () => {
    const store = open();
    for (const name of ['a', 'b/1']) await store.put(name, bytes(name));
    expect([...(await store.writeTimes('b/'))]).toEqual([['b/1', expect.closeTo(Date.now(), -6)]]);
  });

  it('keeps odd names apart, and gives them back unchanged', async () => {
    const store = open();
    for (const name of ODD_NAMES) await store.put(name, bytes(name));
    expect(await store.list('')).toEqual(ODD_NAMES.toSorted());
    for (const name of ODD_NAMES) {
      expect(await textOf(store, name)).toBe(name);
      expect(await store.list(name)).toContain(name);
    }
  });

  it('rejects a name that is too long', async () => {
    await expect(open().put('n'.repeat(1025), bytes(''))).rejects.toThrow(Rejection);
  });
}
