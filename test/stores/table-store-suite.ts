import fc from 'fast-check';
import { Rejection } from 'freshet';
import { expect, it } from 'vitest';

const entry = (id, sensor, time, logged = 0) => ({ id, logged, row: { sensor, time, values: { id } } });
const idsOf = (rows) => rows.map(({ values }) => values.id);
const ALL = { from: -Infinity, to: Infinity, by: 'time', limit: 100_000 };

/** What every table store must do. `open(name)` gives a handle on a table that no other test uses. */
export function tableStoreSuite(open) {
  it('stores a replayed row once, and two rows of one sensor and time twice', async () => {
    const table = await open('replay');
    await table.insert([entry('a', 's', 1), entry('b', 's', 1), entry('a', 's', 1)]);
    await table.insert([entry('b', 's', 1, 5), entry('c', 's', 2)]);
    expect(idsOf(await table.range(ALL)).sort()).toEqual(['a', 'b', 'c']);
    expect(await table.range({ ...ALL, by: 'logged' })).toHaveLength(3);
  });

  it('gives the ranges that filtering and sorting an array gives', async () => {
    const table = await open('ranges');
    const entries = Array.from({ length: 41 }, (_, i) =>
      entry(`r${i}`, `s${i % 3}`, (i - 20) / 2, (i * 7) % 41),
    );
    await table.insert(entries);
    const bound = fc.oneof(fc.integer({ min: -12, max: 45 }), fc.constantFrom(-0, 0.5, -Infinity, Infinity));
    const ranges = fc.record({
      from: bound,
      to: bound,
      by: fc.constantFrom('time', 'logged'),
      limit: fc.integer({ min: 1, max: 50 }),
    });
    const agrees = async (range) => {
      const timeOf = ({ row, logged }) => (range.by === 'time' ? row.time : logged);
      const inside = entries.filter((each) => range.from <= timeOf(each) && timeOf(each) < range.to);
      const newest = inside.sort((a, b) => timeOf(a) - timeOf(b)).slice(-range.limit);
      expect(await table.range(range)).toEqual(newest.map(({ row }) => row));
    };
    await fc.assert(fc.asyncProperty(ranges, agrees), { seed: 1, numRuns: 150 });
  });

  it("looks up a sensor's row by its time, or its newest", async () => {
    const table = await open('lookup');
    await table.insert([entry('late', 's', 9), entry('early', 's', 0), entry('other', 't', 20)]);
    expect(idsOf([await table.lookup('s', 0), await table.lookup('s', undefined)])).toEqual([
      'early',
      'late',
    ]);
    expect(await table.lookup('s', 5)).toBeUndefined();
    expect(await table.lookup('u', undefined)).toBeUndefined();
  });

  it('keeps odd names as text', async () => {
    const table = await open('a "b"; --/../温');
    for (const name of [
      "'); DROP TABLE x; --",
      'nul\0',
      '{"a",\\}',
      '__proto__',
      '\ud800',
      '🌡'.repeat(5000),
      '',
    ]) {
      const row = { sensor: name, time: 1.25, values: { [name]: name, missing: null } };
      await table.insert([{ id: name, logged: 0, row }]);
      expect(JSON.stringify(await table.lookup(name, 1.25))).toBe(JSON.stringify(row));
    }
  });

  it('rejects a batch with a row that is not one, and stores none of it', async () => {
    const table = await open('bad');
    for (const row of [null, { sensor: 's', time: NaN }, { sensor: 's', time: 1, values: { n: 1n } }]) {
      await expect(table.insert([entry('a', 's', 1), { id: 'b', logged: 0, row }])).rejects.toThrow(
        Rejection,
      );
    }
    expect(await table.range(ALL)).toEqual([]);
  });

  it('expires the oldest rows, a few at a time', async () => {
    const table = await open('expire');
    await table.insert([entry('a', 's', 9, 1), entry('b', 's', 8, 2), entry('c', 's', 7, 3)]);
    await table.expire(3, 1);
    expect(idsOf(await table.range(ALL))).toEqual(['c', 'b']);
    await table.expire(3, 10);
    expect(idsOf([...(await table.range(ALL)), await table.lookup('s', undefined)])).toEqual(['c', 'c']);
  });

  it('is shared by handles that start together, and outlives one of them', async () => {
    const tables = await Promise.all([1, 2, 3].map(() => open('shared')));
    await Promise.all(
      tables.map((table, i) => table.insert([entry(`w${i}`, 's', i), entry('same', 's', 9)])),
    );
    await tables[0].close();
    await tables[1].insert([entry('after', 's', 10)]);
    expect(idsOf(await tables[2].range(ALL))).toEqual(['w0', 'w1', 'w2', 'same', 'after']);
  });
}
