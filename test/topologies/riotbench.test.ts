import { parsePayload, tableInsert } from 'freshet/operators';
import { testContext, testTopology } from 'freshet/testing';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { lacks, shared, tempDir } from '../support/basics.js';
import { expectedOf, linesOf, rowsOf } from '../support/riotbench.js';

const NOW = Date.UTC(2026, 0, 1);

let runs = 0;

afterEach(() => vi.unstubAllEnvs());

async function start(name, { storeDir = tempDir(), env = {} } = {}) {
  for (const [variable, value] of Object.entries(env)) vi.stubEnv(variable, value);
  // The query makes the file be evaluated again, in this environment.
  const { default: topology } = await import(/* @vite-ignore */ `../../topologies/${name}.ts?run=${runs++}`);
  const t = await testTopology(topology, { now: NOW, context: { storeDir } });
  onTestFinished(() => t.close());
  return Object.assign(t, {
    feed: (lines) =>
      t.push('sensors', ...lines.map((line) => ({ topic: 'sensors/feed', payload: Buffer.from(line) }))),
    async simulate(count) {
      const next = topology.simulate.start(1);
      for (let i = 0; i < count; i++) {
        const message = await next(NOW + 10 * i);
        if (message) await t.publish(message.topic, message.payload);
      }
    },
  });
}

/** Does the work of a `table` sink, which the harness only captures. */
async function store(rows, storeDir) {
  const context = testContext({ storeDir });
  const writer = await tableInsert({ table: 'readings' }).open(context);
  await writer.write(
    rows.map((value, i) => ({ value, id: String(i), key: '', now: NOW - 1 })),
    context.signal,
  );
  await writer.close();
}

const valuesIn = (pack) =>
  Object.fromEntries(parsePayload(Buffer.from(pack), { now: 0 }).map(({ name, value }) => [name, value]));
const namesIn = (results) => [...new Set(results.map(({ name }) => name))];

test('smooth gives one bare estimate for each number', async () => {
  const t = await start('smooth');
  await t.publish('sensors/a', [
    { n: 'temperature', u: 'Cel', v: 8 },
    { n: 'door', vs: 'open' },
  ]);
  await t.publish('sensors/b', { temperature: 8 });
  const estimate = { name: 'temperature', time: NOW, value: 8 };
  expect(t.output('smoothed')).toEqual([
    { sensor: 'sensors/a', ...estimate },
    { sensor: 'sensors/b', ...estimate, time: NOW + 0.001 },
  ]);
});

test("stats counts a bare value's sensor at once, and averages its readings", async () => {
  const t = await start('stats');
  await t.publish('sensors/x', '21.5');
  expect(t.output('distinct')).toEqual([{ time: NOW, value: 1 }]);
  for (let i = 0; i < 4; i++) await t.publish('sensors/x', '19');
  expect(t.output('average')).toEqual([
    { sensor: 'sensors/x', name: expect.any(String), time: NOW + 0.004, value: 19.5 },
  ]);
});

test("etl fills a gap from the sensor's history, and names the sensor", async () => {
  const t = await start('etl');
  for (const temperature of [99, 20, 22, 99, null]) await t.publish('sensors/x', { temperature });
  await t.publish('sensors/x', '{"temperature":nan,"source":null}');
  const source = 'sensors/x';
  expect(t.output('senml').map(valuesIn)).toEqual([
    { source },
    ...[20, 22, 21, 21, 21].map((temperature) => ({ source, temperature })),
  ]);
});

test('train learns from simulated history alone', async () => {
  const storeDir = tempDir();
  const t = await start('train', { storeDir });
  await t.push('ticks', NOW);
  expect(t.output('models')).toEqual([]);
  await t.simulate(50);
  await store(t.output('table'), storeDir);
  await t.push('ticks', NOW);
  expect(t.output('models')).toHaveLength(2);
});

test('train refuses a period that is not a number', async () => {
  await expect(start('train', { env: { FRESHET_TRAIN_SECONDS: 'soon' } })).rejects.toThrow(
    'FRESHET_TRAIN_SECONDS',
  );
});

test('pred predicts simulated sensors alone', async () => {
  const t = await start('pred');
  await t.simulate(150);
  expect(t.output('class').at(-1).value).toMatch(/^Q[1-4]$/);
  expect(Math.abs(t.output('error').at(-1).error)).toBeLessThan(0.5);
});

describe.skipIf(lacks('shared')).each([
  {
    dataset: 'SYS',
    quantities: 5,
    target: 'airquality_raw',
    lookup: 'city-metadata.txt',
    columns: 'location,type',
  },
  {
    dataset: 'TAXI',
    quantities: 8,
    target: 'fare_amount',
    lookup: 'taxi-metadata-fulldataset.txt',
    columns: 'company,driver,city',
  },
])('on $dataset', ({ dataset, quantities, target, lookup, columns }) => {
  test('stats gives every kind of result, and stores an archive', async () => {
    const storeDir = tempDir();
    const t = await start('stats', { storeDir });
    await t.feed(linesOf(dataset));
    expect(t.output('distinct')).toHaveLength(1_000);
    expect(t.output('distinct').at(-1).value).toBe(expectedOf(dataset).distinctSensorIds);

    await t.feed(Array(11).fill(linesOf(dataset)[0]));
    expect(namesIn(t.output('average'))).toHaveLength(quantities);
    expect(namesIn(t.output('forecast'))).toEqual(namesIn(t.output('average')));
    expect(Object.keys(t.output('forecast')[0])).toEqual(['sensor', 'name', 'time', 'value', 'values']);

    await t.advance(6_000);
    expect(t.output('archive')).toHaveLength(1);
    expect(readdirSync(join(storeDir, 'blobs/stats'))).toEqual(t.output('archive'));
    expect(t.rejected).toEqual([]);
  });

  test('etl passes only listed sensors, and annotates them', async () => {
    const { sensor } = rowsOf(dataset)[99];
    const allowed = join(tempDir(), 'allowed.txt');
    writeFileSync(allowed, `\uFEFF${sensor}\r\n\r\n`);
    const file = shared('riotbench/data', lookup);
    const env = { FRESHET_ALLOW: allowed, FRESHET_LOOKUP: file, FRESHET_LOOKUP_COLUMNS: columns };
    const t = await start('etl', { env });
    await t.feed(linesOf(dataset).slice(0, 100));
    const packs = t.output('senml').map(valuesIn);
    expect(packs.length).toBeGreaterThan(0);
    for (const pack of packs) {
      const details = columns.split(',').map((column) => pack[column]);
      expect(pack[expectedOf(dataset).idField]).toBe(sensor);
      expect(readFileSync(file, 'utf8').includes(`${sensor}:${details}`)).toBe(true);
    }
  });

  test('etl cleans each row, train learns from them, and a running pred swaps the models in', async () => {
    const storeDir = tempDir();
    const etl = await start('etl');
    await etl.feed(linesOf(dataset));
    await etl.advance(3_600_000);
    const { idField, rangeFilter } = expectedOf(dataset);
    const packs = etl.output('senml').map(valuesIn);
    expect(packs.map((pack) => pack[idField])).toEqual(rowsOf(dataset).map(({ sensor }) => sensor));
    for (const [name, count] of Object.entries(rangeFilter.outOfRange)) {
      expect(rowsOf(dataset).filter(({ values }, i) => packs[i][name] !== values[name])).toHaveLength(count);
    }

    await store(etl.output('table'), storeDir);
    const train = await start('train', { storeDir });
    await train.push('ticks', NOW);
    const [regression, tree] = train.output('models').toSorted();

    const pred = await start('pred', { storeDir });
    await pred.feed(linesOf(dataset).slice(0, 150));
    for (const name of [regression, tree, 'absent.json', ''])
      await pred.publish('freshet/train/out/models/x', name);
    await pred.restart();
    const before = pred.output('class').length;
    await pred.feed(linesOf(dataset).slice(150, 350));

    const [classes, errors] = [pred.output('class').slice(before), pred.output('error').slice(-200)];
    expect(classes.map(({ model }) => `${model}.json`)).toEqual(Array(200).fill(tree));
    expect(errors.map(({ model }) => `${model}.json`)).toEqual(Array(200).fill(regression));
    expect(namesIn(errors)).toEqual([target]);
    expect(errors.map(({ error }) => Math.abs(error)).sort((a, b) => a - b)[100]).toBeLessThan(0.5);
    expect([...etl.rejected, ...train.rejected, ...pred.rejected]).toMatchObject([{ step: 'download' }]);
  });
});
