import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { NO_KEY } from '../../src/api/keys.js';
import { RecentTuples } from '../../src/worker/taps/recent-tuples.js';
import { ResultSeries } from '../../src/worker/taps/result-series.js';
import { SensorRegistry } from '../../src/worker/taps/sensor-registry.js';

const ALL = { search: '', limit: 1_000 };
const range = (length) => Array.from({ length }, (_, i) => i);
const namesOf = ({ sensors }) => sensors.map(({ name }) => name);
const fieldsOf = (registry, sensor) =>
  Object.fromEntries(registry.get(sensor, ALL).fields.map(({ name, value }) => [name, value]));

describe('the sensor registry', () => {
  test('has the newest value of every field, in whatever order they come', () => {
    const reading = fc.record({
      sensor: fc.constantFrom('a', 'b', ''),
      name: fc.nat(79).map(String),
      value: fc.oneof(fc.integer(), fc.string(), fc.boolean(), fc.constant(null)),
      unit: fc.constantFrom(undefined, 'V'),
      time: fc.nat(50),
    });
    const property = fc.property(fc.array(reading, { maxLength: 600, size: 'max' }), (readings) => {
      const registry = new SensorRegistry();
      for (const each of readings) registry.record(each.sensor, each, each.time);
      for (const [sensor, own] of Object.entries({ a: [], b: [], '': [] })) {
        own.push(...readings.filter((each) => each.sensor === sensor).sort((a, b) => a.time - b.time));
        const newest = new Map(
          own.map(({ name, value, unit, time }) => [name, { name, value, unit, heardAt: time }]),
        );
        expect(new Map(registry.get(sensor, ALL)?.fields.map((field) => [field.name, field]))).toEqual(
          newest,
        );
        expect(registry.get(sensor, ALL)?.heardAt).toBe(own.at(-1)?.time);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 15 });
  });

  test('takes rows and plain records, and shortens long text', () => {
    const registry = new SensorRegistry();
    registry.record('row', { sensor: 'row', time: 1, values: { a: 1, b: null }, units: { a: 'V' } }, 1);
    const record = {
      sensor: 'own',
      time: 1,
      n: NaN,
      power: { now: 2 },
      bytes: Buffer.alloc(9),
      text: 'x'.repeat(999),
    };
    registry.record('own', record, 1);
    expect(registry.get('row', ALL).fields).toMatchObject([{ value: 1, unit: 'V' }, { value: null }]);
    expect(fieldsOf(registry, 'own')).toEqual({ n: 'NaN', 'power.now': 2, text: `${'x'.repeat(200)}…` });
  });

  test('finds any of 100,000 sensors with seven fields, and pages through the matches', () => {
    const registry = new SensorRegistry();
    const fields = Object.fromEntries(range(7).map((i) => [`field-${i}`, i]));
    for (const i of range(100_000)) registry.record(`plant/Pump.${(i * 7_919) % 100_000}`, fields, i);
    expect(registry.find({ search: '', limit: 1 }).matches).toBe(100_000);
    expect(fieldsOf(registry, 'plant/Pump.0')).toEqual(fields);
    const wanted = range(100_000)
      .map((i) => `plant/Pump.${i}`)
      .filter((name) => name.includes('.123'))
      .sort();
    expect(namesOf(registry.find({ search: 'pump.123', limit: 50 }))).toEqual(wanted.slice(0, 50));
    expect(namesOf(registry.find({ search: 'pump.123', after: wanted[99], limit: 50 }))).toEqual(
      wanted.slice(100),
    );
    expect(registry.find({ search: 'p.*(', limit: 50 }).matches).toBe(0);
  });

  test('forgets the longest silent when ever new sensors or fields come', () => {
    const registry = new SensorRegistry({ sensors: 100, bytes: 50_000 });
    for (const i of range(5_000)) {
      registry.record(`new-${i}`, { name: 'v', value: i }, i);
      if (i % 90 === 0) registry.record('steady', { name: 'v', value: i }, i);
    }
    const names = namesOf(registry.find(ALL));
    expect(names.length).toBeLessThanOrEqual(202);
    expect(names).toEqual(expect.arrayContaining(['steady', ...range(98).map((i) => `new-${4_999 - i}`)]));

    for (const i of range(5_000)) registry.record('wide', { name: `field-${i}`, value: i }, i);
    expect(registry.get('wide', ALL).fields.length).toBeLessThan(500);
    expect(fieldsOf(registry, 'wide')['field-4999']).toBe(4_999);
  });
});

test('recent tuples are all of a slow stream and a few of a fast one, as they were then', () => {
  let now = 0;
  const recent = new RecentTuples({ monotonic: () => now });
  const value = { n: 0 };
  for (; value.n < 30; value.n++) recent.offer(value, 'k', (now += 3_600_000));
  expect(recent.latest(99).map(({ json }) => JSON.parse(json).n)).toEqual(range(20).map((i) => 29 - i));

  now += 5_000;
  for (const i of range(1_500)) recent.offer(i, '', ++now);
  const kept = recent.latest(99).map(({ json }) => Number(json));
  expect([kept.filter((i) => i < 10).length, kept.filter((i) => i >= 1_000).length]).toEqual([10, 10]);
});

describe("a sink's series", () => {
  const read = (series, query) => series.read({ search: '', limit: 8, ...query });

  test('have a line for each key, of the mean unless another measure is asked for', () => {
    const series = new ResultSeries();
    for (const second of range(200))
      for (const room of ['fish', 'dairy'])
        series.add({ start: 1, count: 3, mean: room.length + second }, room, 1_000 * second);
    const { measures, measure, lines } = read(series);
    expect([measures, measure]).toEqual([['count', 'mean'], 'mean']);
    expect(lines.map(({ key, values }) => [key, values.length, values.at(-1)])).toEqual([
      ['dairy', 120, 204],
      ['fish', 120, 203],
    ]);
    expect(read(series, { measure: 'count' }).lines[0].values[0]).toBe(3);
  });

  test.each([
    [5, '', 'value', 5],
    [{ key: 's\0heat', mean: 6 }, 's/heat', 'mean', 6],
    [Buffer.alloc(3), '', 'bytes', 3],
    [{ name: 'a.png', bytes: Buffer.alloc(4) }, '', 'bytes', 4],
    [[{ sensor: 's', name: 'heat', value: 2 }], 's', 'heat', 2],
    [{ sensor: 's', time: 1, values: { heat: 7 } }, 's', 'heat', 7],
  ])('draw %j', (result, key, measure, value) => {
    const series = new ResultSeries();
    series.add(result, NO_KEY, 0);
    expect(read(series)).toMatchObject({ measure, lines: [{ key, values: [value] }] });
  });

  test('follow a limited number of keys, which a search or an hour of silence changes', () => {
    const series = new ResultSeries();
    const round = (time) => range(1_000).forEach((i) => series.add(i, `key-${i}`, time));
    round(0);
    expect(read(series, { limit: 1_000 })).toMatchObject({ lines: { length: 32 }, hasMoreKeys: true });
    expect(read(series, { search: 'KEY-999' }).lines).toEqual([]);
    round(1_000);
    expect(read(series, { search: 'KEY-999' }).lines).toMatchObject([{ key: 'key-999', values: [999] }]);
    series.add(1, 'later', 2 * 3_600_000);
    expect(read(series).lines).toMatchObject([{ key: 'later' }]);
  });
});
