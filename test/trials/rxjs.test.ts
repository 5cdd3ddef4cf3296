import fc from 'fast-check';
import { testTopology } from 'freshet/testing';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { topologyOf } from '../fixtures/rxjs/topology.js';
import { tempDir, tempFile, until } from '../support/basics.js';
import { freshet } from '../support/cli.js';
import { outsideClient } from '../support/mqtt-client.js';
import { recipes } from '../support/in-process/random-pipes.js';
import { startRun } from '../support/run.js';

const FILE = 'test/fixtures/rxjs/topology.ts';

/** Without time, on which a run and the harness cannot agree. */
const RECIPES = fc.sample(
  recipes.filter((recipe) => !/Time|delay/.test(recipe.join())),
  { seed: 14, numRuns: 8 },
);

const READINGS = Array.from({ length: 105 }, (_, i) => [
  ['a', 1],
  ['b', 100],
  ['c', (i * i) % 7],
]).flat();

const clusterWith = (worker) => ({ nodes: [{ id: 'edge' }, { id: worker, tags: ['work'] }] });

async function harnessResults() {
  const h = await testTopology(topologyOf(RECIPES));
  await h.push(
    'in',
    ...READINGS.map(([sensor, value]) => ({ topic: `sensors/${sensor}`, payload: `${value}` })),
  );
  await h.advance(2_000);
  return [...h.run.deliveries].flatMap(([step, all]) => all.map((result) => ({ ...result, step })));
}

function valuesOf(results) {
  const values = {};
  for (const { step, key, value } of results) ((values[step] ??= {})[key] ??= []).push(value);
  // mergeMap promises no order.
  values['slow-out'].c.sort();
  return values;
}

test('RxJS operators give the same results through a kill, a move and a restart that rescales', async () => {
  const [dataDir, file, cluster] = [
    tempDir(),
    tempFile('results', ''),
    tempFile('cluster.json', clusterWith('one')),
  ];
  const start = (PARALLELISM) =>
    startRun(FILE, ['--cluster', cluster], {
      dataDir,
      env: { RESULTS: file, RECIPES: JSON.stringify(RECIPES), PARALLELISM },
    });
  const unsent = [...READINGS];
  const send = async (run, count) => {
    const { publish, client } = await outsideClient(run.brokerUrl);
    await Promise.all(unsent.splice(0, count).map(([sensor, value]) => publish(`sensors/${sensor}`, value)));
    await client.endAsync();
  };
  const results = () => {
    const lines = readFileSync(file, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
    return [...new Map(lines.map((result) => [`${result.step} ${result.id}`, result])).values()];
  };

  let run = await start('1');
  await send(run, 40);
  await run.until(({ regions }) => regions[0].checkpoint > 0);
  await send(run, 40);
  await run.kill();

  run = await start('1');
  await send(run, 80);
  writeFileSync(cluster, JSON.stringify(clusterWith('two')));
  await run.until(({ ready, tasks }) => ready && tasks.find(({ id }) => id === 'sum#0').node === 'two');
  await send(run, 80);
  expect(await run.stop()).toBe(0);

  run = await start('3');
  await send(run, Infinity);
  await until(() => results().filter(({ step }) => step === 'buffered-out').length >= READINGS.length);
  expect(await run.stop()).toBe(0);

  const actual = valuesOf(results());
  expect(actual).toEqual(valuesOf(await harnessResults()));
  expect(actual['sum-out'].a.at(-1)).toBe(105);
  expect(actual['pairs-out'].b).toEqual(Array(104).fill([100, 100]));
  expect(actual['changes-out']).toMatchObject({ a: [1], b: [100] });
  for (const step of ['buffered-out', 'slow-out']) expect(actual[step].a).toEqual(Array(105).fill(1));
});

const check = (operator, options = '{}') =>
  freshet([
    'check',
    tempFile(
      'checked.ts',
      `import { defineOperator, topology, volatile } from 'freshet';
      import { fromMqtt, kalman, toMqtt } from 'freshet/operators';
      import rx, { map, scan, switchMap } from 'rxjs';
      export default topology('checked', (t) =>
        t.source('in', fromMqtt('a')).pipe('step', ${operator}, ${options}).sink('out', toMqtt()));`,
    ),
  ]);

test.each([
  ['switchMap((v) => [v])', /step "step": switchMap .*Use concatMap/],
  [`defineOperator('own', { implementations: { a: () => rx.toArray() } })`, /step "step": toArray/],
  ['kalman', /step "step": .*call it with \(\)/],
  ['map', /step "step": .*call it with \(\)/],
  ['(source) => source.pipe(scan(Math.max))', /step "step": .*needs a keyBy/, '{ parallelism: 2 }'],
])('check refuses %s', async (operator, message, options) => {
  expect(await check(operator, options)).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
});

test('check passes volatile, and ends the work that a pipe starts', async () => {
  const operator = `(source) => (setInterval(() => {}, 10), console.log('built'), source.pipe(volatile(switchMap((v) => [v]))))`;
  expect(await check(operator)).toMatchObject({ code: 0, stdout: expect.not.stringContaining('built') });
});
