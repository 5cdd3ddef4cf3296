import { bloomFilter, interpolate, join, rangeFilter, series, split } from 'freshet/operators';
import { describe, expect, test } from 'vitest';
import { lacks } from '../support/basics.js';
import { expectSameAcrossRestarts, fed, readingsOf, valuesOf } from '../support/in-process/operators.js';
import { expectedOf, rowsOf } from '../support/riotbench.js';

describe('rangeFilter', () => {
  const ranges = { x: [1, 3] };
  const inputs = [...readingsOf([1, 3, 0.9, '2', NaN]), ...readingsOf(['any'], { name: 'constructor' })];

  test('passes the bounds and other names, and drops the rest', async () => {
    const h = await fed(rangeFilter({ ranges }), inputs);
    expect(valuesOf(h)).toEqual([1, 3, 'any']);
    expect(h.drops).toEqual({ 'out of range': 3 });
  });

  test('can blank instead', async () => {
    const h = await fed(rangeFilter({ ranges, outside: 'blank' }), inputs);
    expect(valuesOf(h)).toEqual([1, 3, null, null, null, 'any']);
  });

  test('refuses a range that is back to front', async () => {
    await expect(fed(rangeFilter({ ranges: { x: [3, 1] } }), [])).rejects.toThrow(
      'ranges.x: min is above max',
    );
  });

  test.skipIf(lacks('shared')).each(['SYS', 'TAXI'])("gives RIoTBench's counts for %s", async (dataset) => {
    const { ranges, outOfRange, rowsFullyInRange } = expectedOf(dataset).rangeFilter;
    const observations = (await fed(split(), rowsOf(dataset))).output;
    const { output } = await fed(rangeFilter({ ranges, outside: 'blank' }), observations);
    const blanks = output.filter(({ value }) => value === null);
    for (const [field, count] of Object.entries(outOfRange)) {
      expect(blanks.filter(({ name }) => name === field)).toHaveLength(count);
    }
    expect(1_000 - new Set(blanks.map(({ row }) => row)).size).toBe(rowsFullyInRange);
  });
});

describe('bloomFilter', () => {
  const ids = (prefix) => Array.from({ length: 20_000 }, (_, i) => `${prefix}-${i}`);
  const tuples = (prefix) => ids(prefix).map((sensor) => ({ sensor }));

  test('passes every member, and about the stated share of others', async () => {
    const operator = bloomFilter({ members: async () => ids('ours') });
    expect((await fed(operator, tuples('ours'))).output).toHaveLength(20_000);
    expect((await fed(operator, tuples('theirs'))).output.length).toBeLessThan(20_000 * 0.013);
  });

  test('an empty list passes nothing', async () => {
    expect((await fed(bloomFilter({ members: [] }), [{ sensor: 'a' }])).drops).toEqual({
      'unknown sensor': 1,
    });
  });
});

describe('interpolate', () => {
  const gappy = readingsOf([null, 2, 4, null, 8, null, null, 'off', null]);

  test('fills with the mean of the latest real values, when there are some', async () => {
    expect(valuesOf(await fed(interpolate({ window: 2 }), gappy))).toEqual([
      null,
      2,
      4,
      3,
      8,
      6,
      6,
      'off',
      6,
    ]);
  });

  test('leaves other names alone', async () => {
    expect((await fed(interpolate({ names: ['y'] }), gappy)).output).toEqual(gappy);
  });

  test('gives the same results across restarts', () =>
    expectSameAcrossRestarts(interpolate(), gappy, { keyBy: series }));
});

describe('join', () => {
  const keyBy = ({ row }) => row;
  const rows = [
    { sensor: 'a', time: 1, values: { x: 1, y: null, z: 'on' }, units: { x: 'Cel' } },
    { sensor: 'a', time: 1, values: JSON.parse('{ "__proto__": 2, "toString": true }') },
  ];
  const parts = async () => (await fed(split(), rows)).output;

  test('undoes split, in whatever order the parts come', async () => {
    const h = await fed(join(), (await parts()).reverse(), { keyBy });
    await h.advance(60_000);
    expect(JSON.stringify(h.output.toReversed())).toBe(JSON.stringify(rows));
  });

  test('emits what it has when the wait ends, and no second row for a straggler', async () => {
    const [x, y, z] = await parts();
    const h = await fed(join({ maxWaitMs: 100 }), [x, y], { keyBy });
    await h.advance(100);
    await h.push(z);
    await h.advance(1_000);
    expect(h.output.map(({ values }) => values)).toEqual([{ x: 1, y: null }]);
    expect(h.rejected).toMatchObject([{ value: z, reason: expect.stringMatching(/^late/) }]);
  });

  test('says so when it is not keyed by row', async () => {
    const h = await fed(join(), (await parts()).slice(2));
    expect(h.rejected[0].reason).toContain('keyBy');
  });

  test('gives the same results across restarts', async () =>
    expectSameAcrossRestarts(join(), (await parts()).slice(0, 4), { keyBy }));
});
