// The manual's recipe: a tenfold error, its correction, and a replay of yesterday beside the live run.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { read } from '../../scripts/docs/pages.js';
import { tempDir, tempFile, until } from '../support/basics.js';
import { freshet, jsonLines } from '../support/cli.js';
import { clockStartingAt } from '../support/clocks.js';
import { outsideClient } from '../support/mqtt-client.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';
import { startRun } from '../support/run.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const METERS = ['barn', 'house'];

it.skipIf(lacksPostgres())("corrects yesterday's totals while the run goes on", async () => {
  const manual = read('docs/replay.md');
  const right = read('docs/examples/totals.ts');
  const postgres = await startPostgres();
  await postgres.query(/CREATE TABLE .*/.exec(manual)[0]);
  const totals = async () =>
    (await postgres.query('SELECT kwh FROM totals ORDER BY hour, meter')).map(({ kwh }) => Number(kwh));

  const cwd = tempDir();
  const [file, dataDir] = [join(cwd, 'topology.ts'), join(cwd, '.freshet')];
  const env = { DATABASE_URL: postgres.url, TZ: 'UTC' };
  const today = Math.floor(Date.now() / DAY) * DAY;
  const yesterday = today - DAY;

  /** Each meter reports 250 Wh every quarter of an hour. */
  async function report(run, from, to) {
    const { client } = await outsideClient(run.brokerUrl);
    for (let time = from; time < to; time += HOUR / 4) {
      for (const meter of METERS)
        await client.publishAsync(
          `meters/${meter}`,
          JSON.stringify([{ n: 'energy', t: time / 1_000, v: 250 }]),
          { qos: 1 },
        );
    }
    await client.endAsync();
  }

  writeFileSync(file, right.replace('WH_PER_KWH = 1_000', 'WH_PER_KWH = 100'));
  const lastEvening = clockStartingAt(today - HOUR / 4);
  const faulty = await startRun(file, [], { dataDir, env: { ...env, ...lastEvening } });
  await report(faulty, yesterday, today);
  await until(async () => (await totals()).length === 46);
  await faulty.stop();

  writeFileSync(file, right);
  const run = await startRun(file, [], { dataDir, env });
  await report(run, today, today + HOUR + 1);
  await until(async () => (await totals()).length === 50);
  const wrong = [...Array(48).fill(10), 1, 1];
  expect(await totals()).toEqual(wrong);

  const dateOf = (time) => new Date(time).toISOString().slice(0, 10);
  const [look, write] = manual
    .match(/(?<=freshet )replay topology.ts --from 2026.*/g)
    .map((line) => line.replace(/2026-03-3(\d)/g, (_, day) => dateOf(yesterday + day * DAY)).split(' '));
  const looked = await freshet(look, { cwd, env });
  expect(looked.stderr).toContain('replayed 192 records: 48 results printed for totals');
  expect(jsonLines(looked.stdout).map(({ sink, value }) => [sink, value.sum])).toEqual(
    Array(48).fill(['totals', 1]),
  );
  expect(await totals()).toEqual(wrong);

  const [written] = await Promise.all([
    freshet(write, { cwd, env }),
    report(run, today + 1.25 * HOUR, today + 2 * HOUR + 1),
  ]);
  expect(written).toMatchObject({ code: 0, stdout: looked.stdout });
  await until(async () => (await totals()).length === 52);
  expect(await totals()).toEqual(Array(52).fill(1));
  expect(await run.status()).toMatchObject({ ready: true, health: { state: 'ok' } });
});

it('gives the results and ids that the run gave, as far back as the cap has kept its input', async () => {
  const file = tempFile(
    'topology.ts',
    `import { topology } from 'freshet';
    import { fromMqtt, toMqtt } from 'freshet/operators';
    import { map } from 'rxjs';
    export default topology('kept', (t) => {
      t.source('in', fromMqtt('in'), { maxBytes: 2 ** 17 })
        .pipe('number', map(({ payload }) => ({ n: parseInt(Buffer.from(payload).toString()) })))
        .buffer('spill')
        .sink('out', toMqtt({ topic: 'out' }));
    }, { checkpointMs: 50 });`,
  );
  const run = await startRun(file, ['--nodes', '1']);
  const client = await outsideClient(run.brokerUrl, ['out']);
  for (let n = 0; n < 300; n++) {
    await client.publish('in', String(n).padEnd(1_000));
    if (n % 10 === 9) await client.received(n + 1);
  }
  const live = client.json();
  const args = ['replay', file, '--from', '1h', '--data-dir', run.dataDir];

  const beside = await freshet([...args, '--sink', 'out']);
  const again = jsonLines(beside.stdout).map(({ id, value }) => ({ id, ...value }));
  expect(beside.stderr).toContain('part of the range is no longer kept');
  expect(again.length).toSatisfy((count) => count > 90 && count < 131);
  expect(again).toEqual(live.slice(-again.length));
  await client.received(300 + again.length);
  expect(client.json()).toEqual([...live, ...again]);

  await run.stop();
  expect(await freshet(args)).toMatchObject({ code: 0, stdout: beside.stdout });
  expect(await freshet([...args, '--sink', 'out'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--broker'),
  });
});
