import { expect, test } from 'vitest';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';
import { recordingServer } from '../support/recording-server.js';
import { startRun } from '../support/run.js';

const topologyWith = (sink) =>
  tempFile(
    'stored.ts',
    `import { topology } from 'freshet';
    import { fromMqtt, senmlParse, toPostgres, toWebhook } from 'freshet/operators';
    export default topology('stored', (t) => {
      t.source('in', fromMqtt('rooms/#')).pipe('parse', senmlParse()).sink('out', ${sink});
    });`,
  );

test.skipIf(lacksPostgres() || lacks('mosquitto'))(
  '30 bare values that waited in the broker give 30 rows, and a corrected row is rejected',
  async () => {
    const [server, broker] = await Promise.all([startPostgres(), startMosquitto()]);
    await server.query(
      'CREATE TABLE history (time timestamptz, room text, celsius real, UNIQUE (time, room))',
    );
    const file = topologyWith(`toPostgres({
      url: '${server.url}',
      table: 'history',
      row: (reading) => ({ time: reading.time, room: reading.sensor, celsius: reading.value }),
    })`);
    const dataDir = tempDir();
    const start = () => startRun(file, ['--broker', broker.url, '--nodes', '1'], { dataDir });
    const stored = async () =>
      (await server.query('SELECT celsius FROM history ORDER BY time')).map((row) => row.celsius);

    await (await start()).stop();
    const outside = await outsideClient(broker.url, 'freshet/stored/rejected/#');
    const values = Array.from({ length: 30 }, (_, i) => i);
    for (const value of values) await outside.publish('rooms/a', value);
    await start();
    for (const v of [1, 1, 2]) await outside.publish('rooms/a', [{ n: 't', t: 1_700_000_000, v }]);
    await outside.received(1);
    expect(outside.texts()).toEqual([expect.stringContaining('holds a different row')]);
    expect(await stored()).toEqual([1, ...values]);
  },
);

test('a webhook gets a result again after a 409, and all but the one that it always fails', async () => {
  const taken = [];
  let attemptsAtFirst = 0;
  const hook = await recordingServer(async ({ body }) => {
    const { value } = JSON.parse(body);
    if (value === 0 && ++attemptsAtFirst === 1) await until(() => attemptsAtFirst >= 3);
    else if (value === 0) return { status: taken.length === 0 ? 409 : 200 };
    if (value === 10) return { status: 500 };
    taken.push(value);
    return {};
  });
  const run = await startRun(topologyWith(`toWebhook({ url: '${hook.url}', timeoutMs: 2000 })`), [
    '--nodes',
    '1',
  ]);
  const outside = await outsideClient(run.brokerUrl, 'freshet/stored/rejected/#');
  const values = Array.from({ length: 200 }, (_, i) => i);
  for (const value of values) await outside.publish('rooms/a', value);
  await until(() => taken.length >= 199 && outside.messages.length > 0, 180_000);
  expect(taken).toEqual(values.filter((value) => value !== 10));
  expect(outside.texts()).toEqual([expect.stringContaining('answered 500')]);
});
