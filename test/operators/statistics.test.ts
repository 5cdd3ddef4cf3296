import { seededRandom } from 'freshet';
import {
  accumulate,
  blockAverage,
  distinctCount,
  kalman,
  secondMoment,
  series,
  slidingRegression,
} from 'freshet/operators';
import { describe, expect, test } from 'vitest';
import { allowedImplementations } from '../../src/runtime/implementations.js';
import { lacks } from '../support/basics.js';
import { expectSameAcrossRestarts, fed, readingsOf, valuesOf } from '../support/in-process/operators.js';
import { expectedOf, rowsOf } from '../support/riotbench.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const near = (values) => values.map((value) => expect.closeTo(value, 9));
const sensors = (from, to) => times(to - from, (i) => ({ sensor: `sensor-${from + i}`, time: 0 }));

describe.skipIf(lacks('shared'))("RIoTBench's samples", () => {
  const column = (dataset, field) => readingsOf(rowsOf(dataset).map(({ values }) => values[field]));

  test('kalman', async () => {
    const { field, outputCount, float64 } = expectedOf('SYS').kalman;
    const values = valuesOf(await fed(kalman({ initialValue: 0 }), column('SYS', field)));
    expect(values).toHaveLength(outputCount);
    expect([...values.slice(0, 5), values.at(-1)]).toEqual(near([...float64.first5, float64.last]));
  });

  test.each(['SYS', 'TAXI'])('blockAverage of %s', async (dataset) => {
    const { field, window, outputCount, first3, last } = expectedOf(dataset).blockAverage;
    const values = valuesOf(await fed(blockAverage({ size: window }), column(dataset, field)));
    expect(values).toHaveLength(outputCount);
    expect([...values.slice(0, 3), values.at(-1)]).toEqual(near([...first3, last]));
  });

  test('slidingRegression', async () => {
    const { field, outputCount, firstOutput } = expectedOf('SYS').slidingLinearRegression;
    const { output } = await fed(slidingRegression(), column('SYS', field));
    expect(output).toHaveLength(outputCount);
    expect(output[0].values).toEqual(near(firstOutput));
    expect(output[0].value).toBe(output[0].values[0]);
  });

  test.each(['SYS', 'TAXI'])('distinctCount of %s', async (dataset) => {
    const values = valuesOf(await fed(distinctCount(), rowsOf(dataset)));
    expect([values[0], values.at(-1)]).toEqual([1, expectedOf(dataset).distinctSensorIds]);
  });
});

test.each([
  ['kalman', kalman()],
  ['blockAverage', blockAverage()],
  ['slidingRegression', slidingRegression()],
  ['secondMoment', secondMoment()],
  ['an exact distinctCount', distinctCount({ of: 'value' })],
  ['a distinctCount that becomes a sketch', distinctCount({ of: 'value', maxExact: 20 })],
  ['accumulate', accumulate({ maxPoints: 16 })],
])('%s gives the same results across restarts', (_, operator) => {
  const random = seededRandom(1);
  const inputs = times(300, (time) => ({
    sensor: `s${time % 3}`,
    name: 'x',
    time,
    value: Math.floor(random() * 60) / 7,
  }));
  return expectSameAcrossRestarts(operator, inputs, { keyBy: series });
});

test.each([
  ['kalman', kalman()],
  ['blockAverage', blockAverage({ size: 2 })],
  ['slidingRegression', slidingRegression({ window: 2 })],
])('%s rejects what is not a number, and is not changed by it', async (_, operator) => {
  const clean = await fed(operator, readingsOf([1, 2, 3, 4]));
  const dirty = await fed(operator, readingsOf([1, NaN, 2, 'warm', 3, Infinity, null, 4]));
  expect(dirty.rejected).toHaveLength(4);
  expect(valuesOf(dirty)).toEqual(valuesOf(clean));
});

test('kalman starts from the first reading', async () => {
  const values = valuesOf(await fed(kalman(), readingsOf([1_013.25, 1_013.25, 1_014.25])));
  expect(values).toEqual([1_013.25, 1_013.25, expect.closeTo(1_013.74, 2)]);
});

test('values that overflow a sum do not stop later averages', async () => {
  const h = await fed(blockAverage({ size: 2 }), readingsOf([1e308, 1e308, 0, 1, 3]));
  expect(h.rejected).toHaveLength(1);
  expect(valuesOf(h).at(-1)).toBe(2);
});

test('slidingRegression continues a line far from zero', async () => {
  const h = await fed(
    slidingRegression({ window: 4, horizon: 2 }),
    readingsOf(times(5, (i) => 1e12 + 3 * i)),
  );
  expect(h.output.map(({ values }) => values)).toEqual([[1e12 + 15, 1e12 + 18]]);
});

describe('distinctCount', () => {
  const worstError = (counts) =>
    counts.reduce((worst, n, i) => Math.max(worst, Math.abs(n / (i + 1) - 1)), 0);

  test('the sketch stays within 2% at every size, and ignores repeats', async () => {
    const h = await fed(distinctCount(), sensors(0, 150_000), { implementation: 'sketch' });
    const counts = valuesOf(h);
    expect(worstError(counts)).toBeLessThan(0.02);
    await h.push(...sensors(0, 5_000));
    expect(valuesOf(h).at(-1)).toBe(counts.at(-1));
  });

  test('is exact at any size unless an option allows the sketch', async () => {
    const h = await fed(distinctCount(), sensors(0, 60_000));
    await h.restart();
    await h.push(...sensors(40_000, 60_001));
    expect([worstError(valuesOf(h).slice(0, 60_000)), h.output.at(-1)]).toEqual([
      0,
      { time: 0, value: 60_001 },
    ]);
    const choices = (options) => allowedImplementations({ operator: distinctCount(options) });
    expect([{}, { approximate: true }, { precision: 10 }].map(choices)).toEqual([
      ['exact'],
      ['exact', 'sketch'],
      ['exact', 'sketch'],
    ]);
  });

  test('a switch to the sketch carries the count on', async () => {
    const h = await fed(distinctCount({ approximate: true }), sensors(0, 20_000));
    expect(worstError(valuesOf(h))).toBe(0);
    await h.switchTo('sketch');
    await h.restart();
    await h.push(...sensors(10_000, 30_000));
    expect(valuesOf(h)[20_000]).toBe(20_000);
    expect(valuesOf(h).at(-1)).not.toBe(30_000);
    expect(Math.abs(valuesOf(h).at(-1) / 30_000 - 1)).toBeLessThan(0.02);
  });

  test('past its cap the exact count warns once, and goes on as an estimate', async () => {
    const h = await fed(distinctCount({ maxExact: 100 }), sensors(0, 5_000));
    expect(h.warnings).toEqual([expect.stringContaining('estimate')]);
    expect(h.output.findIndex(({ estimate }) => estimate)).toBe(100);
    expect(worstError(valuesOf(h))).toBeLessThan(0.02);
  });
});

describe('secondMoment', () => {
  test('is exact while every position is sampled', async () => {
    expect(valuesOf(await fed(secondMoment(), readingsOf([7, 7, 'a', 7, 'a'])))).toEqual([1, 4, 5, 10, 13]);
  });

  test('estimates a skewed stream within 15%', async () => {
    const random = seededRandom(2);
    const stream = times(10_000, () => Math.floor(50 * random() ** 2));
    const truth = times(50, (v) => stream.filter((x) => x === v).length ** 2).reduce((a, b) => a + b);
    const estimate = valuesOf(await fed(secondMoment({ samples: 1_000 }), readingsOf(stream))).at(-1);
    expect(Math.abs(estimate / truth - 1)).toBeLessThan(0.15);
  });
});

describe('accumulate', () => {
  test('charts each sensor when the period ends, in time order', async () => {
    const inputs = [...readingsOf([5, 6]).reverse(), ...readingsOf([7], { sensor: '__proto__' })];
    const h = await fed(accumulate({ everyMs: 1_000 }), inputs, { now: 400, keyBy: () => 'average' });
    await h.advance(599);
    expect(h.output).toEqual([]);
    await h.advance(5_000);
    expect(h.output.map(({ title, series }) => `${title}: ${series[0].points.join(' ')}`)).toEqual([
      'average s: 0,5 1,6',
      'average __proto__: 0,7',
    ]);
  });

  test('bounds charts, lines and points, and thins evenly', async () => {
    const inputs = times(9_000, (i) => ({ sensor: `s${i % 3}`, name: `n${i % 10}`, time: i, value: i }));
    const { output } = await fed(
      accumulate({ count: 9_000, maxCharts: 2, maxLines: 3, maxPoints: 10 }),
      inputs,
    );
    expect(output.map(({ series }) => series.length)).toEqual([3, 3]);
    expect(output[0].series[0].points.map(([time]) => time)).toEqual(times(10, (i) => i * 960));
  });

  test('draws each step of the latest forecast at its own time', async () => {
    const { output } = await fed(accumulate({ count: 2 }), [
      { time: 100, value: 1, values: [1, 2, 3] },
      { time: 110, value: 4, values: [4, 5, 6] },
    ]);
    expect(output[0].series[0].points.join(' ')).toBe('110,1 120,4 130,5 140,6');
  });
});
