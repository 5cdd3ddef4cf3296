import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir, tempFile } from '../support/basics.js';
import { freshet, jsonLines } from '../support/cli.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startRun } from '../support/run.js';

const FILE = 'test/fixtures/letters/topology.ts';
const range = (count) => Array.from({ length: count }, (_, i) => i);

function setUp() {
  const [dataDir, file] = [tempDir(), tempFile('results', '')];
  const rejected = (...args) => freshet(['rejected', ...args, '--data-dir', dataDir, '--json']);
  const results = (sink) => jsonLines(readFileSync(file, 'utf8')).filter((result) => result.sink === sink);
  return {
    dataDir,
    rejected,
    results,
    list: async (...args) => jsonLines((await rejected('list', ...args)).stdout),
    historyOf: (key) => results('scaled').findLast((result) => result.key === key)?.value,
    start: (env, nodes = 1) =>
      startRun(FILE, ['--nodes', `${nodes}`], { dataDir, env: { RESULTS: file, ...env } }),
  };
}

test('what a step that always throws has rejected is processed once the step is fixed', async () => {
  const { dataDir, rejected, results, list, historyOf, start } = setUp();
  let run = await start({ FAULT: 'throw' });
  expect(existsSync(join(dataDir, 'meters/state/letters'))).toBe(false);
  const sensors = await outsideClient(run.brokerUrl);
  await Promise.all(range(100).map((n) => sensors.publish(`sensors/s${n % 2}`, `${n}`)));
  await run.until(({ deadLetters }) => deadLetters.count === 100);
  const line =
    readFileSync(FILE, 'utf8')
      .split('\n')
      .findIndex((text) => text.includes('TypeError')) + 1;
  expect(run.stderr.match(/TypeError.*/g)).toEqual([
    expect.stringContaining(`cannot scale 0 at ${FILE}:${line}:`),
  ]);
  await run.kill();

  const letters = await list('meters', '--from', '1h');
  expect(letters.map(({ step, reason, key, value }) => [step, reason, key, value.value])).toEqual(
    range(100).map((n) => ['scale', `cannot scale ${n}`, `s${n % 2}`, n]),
  );
  expect(await rejected('replay')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is not running'),
  });

  run = await start({ FAULT: 'odd', STEP: 'renamed' }, 2);
  expect(await rejected('replay')).toMatchObject({ code: 0, stdout: '{"replayed":100,"left":[]}\n' });
  await run.kill();
  expect((await list()).map(({ step, reason, value }) => [step, reason, value.value])).toEqual(
    range(50).map((n) => ['renamed', 'it is odd', 2 * n + 1]),
  );

  run = await start({ STEP: 'renamed' });
  await rejected('replay', '--step', 'renamed');
  expect(JSON.parse((await rejected('replay')).stdout).replayed).toBe(0);
  expect(historyOf('s0')).toEqual(range(50).map((n) => 2 * n));
  expect(historyOf('s1')).toEqual(range(50).map((n) => 2 * n + 1));
  expect(results('all')).toHaveLength(100);
  expect((await run.status()).deadLetters).toEqual({ count: 0, bytes: 0, maxBytes: 2 ** 28, evicted: 0 });
});

test('sources and sinks make dead letters too, and only the owner can change them', async () => {
  const { dataDir, rejected, list, historyOf, start } = setUp();
  let run = await start({ FAULT: 'sink' });
  const client = await outsideClient(run.brokerUrl, ['freshet/meters/rejected']);
  const large = `7${' '.repeat(5_000)}`;
  await client.publish('sensors/large', large);
  await client.publish('sensors/broken', '{"broken');
  await client.publish('sensors/small', '1');
  await run.until(({ deadLetters }) => deadLetters.count === 3);
  await client.received(3);
  expect(
    client
      .json()
      .map(({ step, truncated }) => [step, truncated])
      .sort(),
  ).toEqual([
    ['in', true],
    ['parse', undefined],
    ['scaled', undefined],
  ]);
  expect(await list('--step', 'in')).toMatchObject([
    { topic: 'sensors/large', payload: Buffer.from(large).toString('base64') },
  ]);

  const tokenFile = join(dataDir, 'meters/control.token');
  expect(statSync(tokenFile).mode & 0o077).toBe(0);
  const authorization = `Bearer ${readFileSync(tokenFile, 'utf8')}`;
  const purge = async (headers, body = '{}') =>
    (await fetch(`${run.httpUrl}/api/control/purgeLetters`, { method: 'POST', headers, body })).status;
  expect(await purge({})).toBe(401);
  expect(await purge({ authorization: 'Bearer guess' })).toBe(401);
  expect(await purge({ authorization, origin: 'http://elsewhere.example' })).toBe(403);
  expect(await purge({ authorization }, '{"step":"in"}')).toBe(409);
  expect((await rejected('purge', '--step', 'parse')).stdout).toBe('{"purged":1}\n');
  expect((await rejected('replay', '--step', 'in')).code).toBe(0);
  await run.stop();
  expect(await list()).toMatchObject([
    { step: 'scaled', key: 'small', value: [1], reason: 'the store refuses it' },
    { step: 'in', reason: expect.stringContaining('over the limit') },
  ]);

  run = await start({ MAX_BYTES: '10000' });
  await rejected('replay');
  expect([historyOf('small'), historyOf('large')]).toEqual([[1], [7]]);
});

test('a flood of letters brings checkpoints forward, and at the cap the oldest go', async () => {
  const { list, results, start } = setUp();
  const run = await start(
    { MAX_BYTES: '1000000', SETTINGS: '{"checkpointMs":3600000,"maxDeadLetterBytes":2000000}' },
    2,
  );
  const client = await outsideClient(run.brokerUrl);
  await Promise.all(range(60).map((n) => client.publish(`sensors/${n}`, '{'.padEnd(250_000, 'x'))));
  await client.publish('sensors/sound', '1');
  await run.until(({ deadLetters }) => deadLetters.evicted > 0 && results('all').length === 1);
  await run.stop();
  expect((await list()).map(({ topic }) => topic)).toEqual(range(7).map((n) => `sensors/${53 + n}`));
});

test('letters of a step that is gone stay listed until they are purged', async () => {
  const { rejected, list, start } = setUp();
  let run = await start({ FAULT: 'throw' });
  await (await outsideClient(run.brokerUrl)).publish('sensors/a', '1');
  await run.until(({ deadLetters }) => deadLetters.count === 1);
  await run.stop();

  run = await start({ STEP: 'other' });
  expect(await rejected('replay')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("was: 'scale'"),
  });
  await run.stop();
  const [{ id }] = await list();
  expect((await rejected('purge', '--to', '1h')).stdout).toBe('{"purged":0}\n');
  expect((await rejected('purge', '--id', id)).stdout).toBe('{"purged":1}\n');
  expect(await list()).toEqual([]);
  expect((await rejected('list', '--from', '2026-02-30')).code).toBe(2);
  expect((await rejected('list', 'unknown')).code).toBe(1);
});
