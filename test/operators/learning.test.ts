import { seededRandom, topology, defineSink, defineSource } from 'freshet';
import {
  collectRows,
  errorEstimate,
  label,
  readModel,
  regressionPredict,
  regressionTrain,
  trainingSets,
  treeClassify,
  treeTrain,
  writeModel,
} from 'freshet/operators';
import { testTopology } from 'freshet/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { expectSameAcrossRestarts, fed, valuesOf } from '../support/in-process/operators.js';

const rowOf = (values, sensor = 's') => ({ sensor, time: 0, values });
const rowWith = ([a, b, c]) => rowOf({ a, b, c });
const near = (values, digits = 6) => values.map((value) => expect.closeTo(value, digits));
const only = async (operator, input) => (await fed(operator, [input])).output[0];

function setOf(count, outcomeOf, inputsOf = (random) => [random(), random(), random()], seed = 1) {
  const random = seededRandom(seed);
  const examples = Array.from({ length: count }, () => {
    const inputs = inputsOf(random);
    return { inputs, outcome: outcomeOf(inputs, random) };
  });
  return { dataset: 'demo', features: ['a', 'b', 'c'], target: 'y', examples };
}

async function predictions(predictor, model, { examples }) {
  return valuesOf(await fed(predictor, [model, ...examples.map(({ inputs }) => rowWith(inputs))]));
}

describe('regression', () => {
  test('recovers known coefficients, whatever the units', async () => {
    const inputs = (random) => [1.7e9 + 1e4 * random(), 1e-6 * random(), random()];
    const set = setOf(200, ([a, b, c]) => 5 + 2e-3 * a - 3e6 * b + 0.5 * c, inputs);
    const { intercept, coefficients } = await only(regressionTrain(), set);
    const truth = [2e-3, -3e6, 0.5];
    expect(coefficients.map((b, i) => b / truth[i])).toEqual(near([1, 1, 1]));
    expect(intercept).toBeCloseTo(5, 2);
  });

  test('recovers them through noise and gaps', async () => {
    const set = setOf(3_000, ([a, b], random) => 1 + 2 * a - 3 * b + (random() - 0.5) / 5);
    for (const { inputs } of set.examples.slice(0, 1_000)) inputs[1] = null;
    const { intercept, coefficients } = await only(regressionTrain(), set);
    expect([intercept, ...coefficients]).toEqual(near([1, 2, -3, 0], 1));
  });

  test.each([
    ['a constant feature', 50, (random) => [random(), 0.1, random()]],
    ['collinear features', 50, (random, a = random()) => [a, 3 * a + 1, -a]],
    ['only constants', 50, () => [0.1, 0.2, 0.3]],
    ['a feature that is always missing', 50, (random) => [random(), null, random()]],
    ['fewer rows than features', 2, undefined],
    ['one row', 1, undefined],
  ])('fits data with %s', async (_, count, inputs) => {
    const set = setOf(count, ([a]) => 4 * a + 1, inputs);
    const model = await only(regressionTrain(), set);
    expect(Math.max(...model.coefficients.map(Math.abs))).toBeLessThan(100);
    const outcomes = set.examples.map(({ outcome }) => outcome);
    expect(await predictions(regressionPredict(), model, set)).toEqual(near(outcomes));
  });
});

describe('decision tree', () => {
  const rule = ([a, b]) => (a > 0.6 ? 'hot' : b > 0.3 ? 'damp' : 'fine');

  async function accuracyOf(model) {
    const unseen = setOf(1_000, rule, undefined, 2);
    const classes = await predictions(treeClassify(), model, unseen);
    return unseen.examples.filter(({ outcome }, i) => outcome === classes[i]).length / 1_000;
  }

  test('learns a known rule with the smallest tree', async () => {
    const model = await only(treeTrain(), setOf(1_000, rule));
    expect(model.nodes).toHaveLength(5);
    expect(await accuracyOf(model)).toBeGreaterThan(0.99);
  });

  test('learns it through wrong labels and gaps', async () => {
    const set = setOf(3_000, (inputs, random) => (random() < 0.1 ? 'hot' : rule(inputs)));
    for (const { inputs } of set.examples.slice(0, 150)) inputs[1] = null;
    const model = await only(treeTrain(), set);
    expect(model.nodes.length).toBeLessThan(30);
    expect(await accuracyOf(model)).toBeGreaterThan(0.98);
  });

  test('constant features give the commonest class', async () => {
    const set = setOf(
      100,
      (_, random) => (random() < 0.8 ? 'common' : 'rare'),
      () => [1, 1, null],
    );
    expect((await only(treeTrain(), set)).nodes).toEqual([{ label: 'common' }]);
  });

  test('a missing feature follows the larger branch', async () => {
    const model = await only(treeTrain(), setOf(1_000, rule));
    expect(valuesOf(await fed(treeClassify(), [model, rowOf({ c: 0 })]))).toEqual(['damp']);
  });
});

test.each([
  ['regressionTrain', regressionTrain()],
  ['treeTrain', treeTrain()],
])('%s rejects an empty set, and one over the limit', async (_, operator) => {
  const h = await fed(operator, [setOf(0, () => 1), setOf(5_001, () => 1)]);
  expect(h.rejected.map(({ reason }) => reason)).toEqual([
    expect.stringContaining('empty'),
    expect.stringContaining('over 5000 rows'),
  ]);
});

test('label gives four quartile classes', async () => {
  const examples = [8, 1, 2, 3, 4, 5, 6, 70].map((outcome) => ({ inputs: [0], outcome }));
  const labelled = await only(label(), { ...setOf(0), examples });
  expect(labelled.examples.map(({ outcome }) => outcome).join(' ')).toBe('Q4 Q1 Q1 Q2 Q2 Q3 Q3 Q4');
});

test('trainingSets picks columns by name, and skips rows and datasets that lack them', async () => {
  const datasets = { here: { features: ['b', 'a'], target: 'y' }, absent: { features: ['a'], target: 'z' } };
  const rows = [{ a: 1, b: 2, y: 3 }, { a: 4, b: 'off', y: 5 }, { a: 6, y: null }, { y: 7 }].map((v) =>
    rowOf(v),
  );
  const h = await fed(trainingSets({ datasets, minRows: 2 }), [{ rows }, { rows: [] }]);
  const examples = [
    { inputs: [2, 1], outcome: 3 },
    { inputs: [null, 4], outcome: 5 },
  ];
  expect(h.output).toEqual([{ dataset: 'here', ...datasets.here, examples }]);
  expect(h.drops).toEqual({ 'too few rows': 1 });
});

test('collectRows emits every batch, or only the first', async () => {
  const rows = Array.from({ length: 10 }, (_, a) => rowOf({ a }));
  expect((await fed(collectRows({ count: 4 }), rows)).output).toEqual([
    { rows: rows.slice(0, 4) },
    { rows: rows.slice(4, 8) },
  ]);
  expect((await fed(collectRows({ count: 4, once: true }), rows)).output).toHaveLength(1);
  await expectSameAcrossRestarts(collectRows({ count: 3, once: true }), rows);
});

test('errorEstimate has no error until there is an average other than zero', async () => {
  const prediction = { name: 'y', value: 12, actual: 10, model: 'm' };
  const average = (value) => ({ name: 'y', value });
  const inputs = [
    prediction,
    average(0),
    prediction,
    average(8),
    prediction,
    { ...prediction, actual: null },
  ];
  expect((await fed(errorEstimate(), inputs)).output.map(({ error }) => error)).toEqual([
    null,
    null,
    -0.25,
    null,
  ]);
  await expectSameAcrossRestarts(errorEstimate(), inputs);
});

describe('models in a running predictor', () => {
  const constant = (intercept, more) => ({
    ...{ version: 1, kind: 'regression', dataset: 'demo', features: ['a'], target: 'y', rows: 1 },
    ...{ intercept, coefficients: [0], means: [0], ...more },
  });
  const file = (text) => ({ name: 'model.json', bytes: Buffer.from(text) });

  async function start() {
    const source = defineSource('in', { open() {} });
    const t = await testTopology(
      topology('predict', (t) => {
        t.source('rows', source)
          .keyBy(({ sensor }) => sensor)
          .merge(t.source('files', source).pipe('read', readModel()).broadcast())
          .pipe('predict', regressionPredict())
          .sink('out', defineSink('out', {}));
      }),
    );
    onTestFinished(() => t.close());
    return {
      t,
      install: async (model) => t.push('files', await only(writeModel(), model)),
      async predict(values = { a: 1 }) {
        await t.push('rows', rowOf(values));
        return t.output('out').at(-1);
      },
    };
  }

  test('a new model is swapped in without a result of its own, and outlasts a restart', async () => {
    const { t, install, predict } = await start();
    await predict();
    expect(t.drops).toEqual({ 'no model': 1 });
    await install(constant(1));
    await install(constant(2));
    expect(t.output('out')).toEqual([]);
    await t.advance(365 * 86_400_000);
    await t.restart();
    const { value, model } = await predict();
    expect(value).toBe(2);
    expect(`${model}.json`).toBe((await only(writeModel(), constant(2))).name);
  });

  test('each row gets the model of its own dataset', async () => {
    const { install, predict } = await start();
    await install(constant(1));
    await install(constant(2, { dataset: 'other', features: ['b'] }));
    expect([(await predict({ a: 0 })).value, (await predict({ b: 0 })).value]).toEqual([1, 2]);
  });

  test('a provisional model never replaces a proper one', async () => {
    const { install, predict } = await start();
    await install(constant(1));
    await install(constant(2, { provisional: true }));
    expect((await predict()).value).toBe(1);
  });

  test.each([
    ['is cut short', JSON.stringify(constant(2)).slice(0, -5), 'not JSON'],
    ['is too large', ' '.repeat(3 * 2 ** 20), 'over 2 MiB'],
    ['is newer', JSON.stringify(constant(2, { version: 2 })), 'only version 1'],
    ['lacks a coefficient', JSON.stringify(constant(2, { coefficients: [] })), 'one coefficient'],
    [
      'has a loop',
      JSON.stringify(
        constant(2, { kind: 'tree', nodes: [{ feature: 0, threshold: 0, low: 0, high: 0, missing: 0 }] }),
      ),
      'later nodes',
    ],
  ])('a file that %s is rejected, and the current model stays', async (_, text, reason) => {
    const { t, install, predict } = await start();
    await install(constant(1));
    await t.push('files', file(text));
    expect(t.rejected).toMatchObject([{ step: 'read', reason: expect.stringContaining(reason) }]);
    expect((await predict()).value).toBe(1);
  });
});
