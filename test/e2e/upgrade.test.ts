// test/fixtures/formats/1-run/README.md says what the fixture holds.
import { cpSync, existsSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openTableStore } from '../../src/stores/tables/open.js';
import { ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { freshet, jsonLines } from '../support/cli.js';
import { clockStartingAt } from '../support/clocks.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startRun } from '../support/run.js';

const FIXTURE = join(ROOT, 'test/fixtures/formats/1-run');
const WRITTEN_AT = Date.UTC(2026, 0, 1);
const HOUR_MS = 3_600_000;

/** By sink. An idle window waits from the start of the run, so its id holds a time that is left out here. */
function resultsIn(file) {
  const results = existsSync(file) ? jsonLines(readFileSync(file, 'utf8')) : [];
  const windows = results
    .filter(({ sink }) => sink === 'minutes')
    .map((result) => ({ ...result, id: result.id.replace(/-\d+-/, '-TIME-') }))
    .sort((a, b) => a.value.key.localeCompare(b.value.key));
  return [...windows, ...results.filter(({ sink }) => sink === 'totals')];
}
/** Windows have since gained a revision. */
const EXPECTED = resultsIn(join(FIXTURE, 'results.jsonl')).map((result) =>
  result.sink === 'minutes' ? { ...result, value: { ...result.value, revision: 0 } } : result,
);

/** Runs a copy of the fixture, an hour after it was written. */
async function resume(change = () => {}, topology = join(FIXTURE, 'topology.ts')) {
  const [dataDir, file] = [tempDir(), join(tempDir(), 'results.jsonl')];
  cpSync(join(FIXTURE, 'data'), dataDir, { recursive: true });
  change(join(dataDir, 'meters/logs/source-in'));
  const env = { RESULTS: file, IDLE_MS: '500', ...clockStartingAt(WRITTEN_AT + HOUR_MS) };
  const run = await startRun(topology, ['--nodes', '1'], { dataDir, env });
  const results = (count) => until(() => resultsIn(file).length >= count && resultsIn(file));
  return { run, dataDir, results };
}

test("the first release's data directory gives the results and ids that it gave, and goes on", async () => {
  const { run, dataDir, results } = await resume();
  expect(await results(EXPECTED.length)).toEqual(EXPECTED);

  const client = await outsideClient(run.brokerUrl);
  await client.publish('meters/b', { sensor: 'b', name: 'kwh', time: WRITTEN_AT + HOUR_MS, value: 128 });
  // Its total, and its window.
  expect((await results(EXPECTED.length + 2)).at(-1)).toMatchObject({
    id: expect.stringMatching(/-7$/),
    value: { sensor: 'b', total: 138 },
  });
  expect(await run.stop()).toBe(0);
  expect(run.stderr).not.toMatch(/warn|error/);

  const table = await openTableStore(join(dataDir, 'stores/tables'), 'readings');
  const rows = await table.range({ from: 0, to: WRITTEN_AT + 2 * HOUR_MS, by: 'time', limit: 100 });
  await table.close();
  expect(rows.map(({ value }) => value)).toEqual([1, 2, 4, 8, 16, 32, 64, 128]);

  const opened = join(tempDir(), 'first.json');
  await freshet([
    'open',
    join(dataDir, 'stores/blobs/meters/first.json.sealed'),
    '--data-dir',
    dataDir,
    '--out',
    opened,
  ]);
  expect(JSON.parse(readFileSync(opened, 'utf8'))).toEqual({
    sensor: 'a',
    name: 'kwh',
    time: WRITTEN_AT,
    value: 1,
  });
});

test('it counts nothing twice if a byte of the id in its label has changed', async () => {
  const { results } = await resume((log) => {
    const label = readFileSync(join(log, 'label'));
    writeFileSync(join(log, 'label'), label.fill('X', 3, 4));
  });
  expect(await results(EXPECTED.length)).toEqual(EXPECTED);
});

test('it names and counts the loss if its log was shortened', async () => {
  const { run, results } = await resume((log) => {
    const segment = join(log, '0000000000000000.log');
    truncateSync(segment, readFileSync(segment).length - 3);
  });
  const totals = (await results(EXPECTED.length - 1)).filter(({ sink }) => sink === 'totals');
  expect(totals.map(({ value }) => value.total)).toEqual([1, 2, 5, 10, 21, 53]);
  const { tasks } = await run.until(({ tasks }) => tasks.some(({ dropped }) => dropped > 0));
  expect(tasks.filter(({ dropped }) => dropped > 0)).toMatchObject([
    { id: 'in#0', drops: { 'log damaged': 1 } },
  ]);
  expect(run.stderr).toMatch(/1 records in \S+source-in are damaged or missing/);
});

/** The fixture's topology with its source, its sum and its buffer renamed. */
function renamed(optionsFor) {
  const code = readFileSync(join(FIXTURE, 'topology.ts'), 'utf8')
    .replace("'in', fromMqtt('meters/#')", `'meters', fromMqtt('meters/#'), ${optionsFor('in')}`)
    .replace("pipe('total', total", `pipe('sum', total, ${optionsFor('total')}`)
    .replace("buffer('spill'", `buffer('queue', ${optionsFor('spill')}`);
  return tempFile('topology.ts', code);
}

test('renamed steps are refused, unless what they leave is discarded', async () => {
  const dataDir = tempDir();
  cpSync(join(FIXTURE, 'data'), dataDir, { recursive: true });
  const flags = ['--data-dir', dataDir, '--port', '0', '--http', '0', '--duration', '0'];
  const args = ['run', renamed(() => '{}'), ...flags];
  const env = { RESULTS: join(tempDir(), 'results.jsonl') };
  const logs = () => readdirSync(join(dataDir, 'meters/logs'));

  const refused = await freshet([...args, '--discard', 'in'], { env });
  expect(refused.code).toBe(1);
  expect(refused.stderr).toMatch(/"total" leaves its state.*was: 'total'.*--discard total/);
  expect(refused.stderr).toMatch(/"spill" leaves \d+ unread records/);
  expect(logs()).toEqual(['buffer-spill', 'source-in']);

  const discards = ['in', 'total', 'spill'].flatMap((step) => ['--discard', step]);
  expect((await freshet([...args, ...discards], { env })).code).toBe(0);
  expect(logs()).toEqual(['buffer-queue', 'source-meters']);
});

test('with was, they give the same results and ids, in the same MQTT session', async () => {
  const sessionsIn = (dataDir) => {
    const folder = join(dataDir, 'stores/mqtt-sessions');
    return readdirSync(folder).map((name) => JSON.parse(readFileSync(join(folder, name), 'utf8')).clientId);
  };
  const { run, dataDir, results } = await resume(
    undefined,
    renamed((was) => `{ was: '${was}' }`),
  );
  expect(await results(EXPECTED.length)).toEqual(EXPECTED);
  expect(await run.stop()).toBe(0);
  expect(run.stderr).not.toMatch(/warn|error/);
  expect(sessionsIn(dataDir)).toEqual(sessionsIn(join(FIXTURE, 'data')));
});
