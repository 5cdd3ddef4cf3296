import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tasmota, zigbee } from '../../examples/cold-room/simulator.js';
import { lacks, ROOT, until } from '../support/basics.js';
import { startInfluxdb } from '../support/influxdb.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';
import { recordingServer } from '../support/recording-server.js';
import { startRun } from '../support/run.js';

test.each([
  'topologies/etl.ts',
  'topologies/train.ts',
  'topologies/pred.ts',
  'examples/vibration/topology.ts',
  'examples/two-implementations.ts',
])('%s gives results on simulated input', async (file) => {
  const run = await startRun(file, ['--simulate']);
  const isLive = ({ id, latency }) => id === 'trip' || latency.count > 0;
  await run.until(({ sinks }) => sinks.every(isLive));
  expect(await run.stop()).toBe(0);
});

test("the HTTP poller's source reads a real server", async () => {
  const meter = await recordingServer(() => ({ body: '{"power": 1200}' }));
  const run = await startRun('examples/http-poller/topology.ts', [], { env: { METER_URL: meter.url } });
  await run.until(({ tasks }) => tasks.find(({ id }) => id === 'minutes#0').received > 0);
});

test.skipIf(lacks('mosquitto', 'influxd') || lacksPostgres())(
  'the cold room alerts while its databases are stopped, and its history is whole once they are back',
  async () => {
    const postgres = await startPostgres();
    const influx = await startInfluxdb({ database: 'cold_room' });
    await postgres.query(readFileSync(join(ROOT, 'examples/cold-room/schema.sql'), 'utf8'));
    const [broker, webhook] = [await startMosquitto(), await recordingServer()];
    const urls = { POSTGRES_URL: postgres.url, INFLUX_URL: influx.url, WEBHOOK_URL: webhook.url };
    const env = { ...urls, HOLD_MS: '100', WINDOW_MS: '2000' };
    const run = await startRun('examples/cold-room/topology.ts', ['--broker', broker.url], { env });
    const client = await outsideClient(broker.url, ['cold-room/siren']);

    let dairyReadings = 0;
    async function report(temperature) {
      dairyReadings++;
      for (const { topic, payload } of [
        zigbee('dairy-door', temperature),
        tasmota('meat-probe', 2, Date.now(), 'UTC'),
      ]) {
        await client.publish(topic, payload);
      }
    }
    const windowsClosed = async () => (await run.status()).tasks.find(({ id }) => id === 'averages#0').sent;
    const reportUntil = (temperature, holds) => until(() => report(temperature).then(holds));
    const history = () =>
      postgres.query('SELECT time, room, mean, count FROM room_temperature ORDER BY 1, 2');

    await reportUntil(4, async () => (await history()).length >= 2);
    await Promise.all([postgres.stop(), influx.stop()]);
    const closedBefore = await windowsClosed();
    await reportUntil(4, async () => (await windowsClosed()) >= closedBefore + 4);
    await reportUntil(12, () => client.messages.length > 0 && webhook.requests.length > 0);
    expect(client.json()[0]).toMatchObject({ kind: 'threshold', state: 'raised', key: 'dairy-door' });
    expect(JSON.parse(webhook.requests[0].body)).toEqual(client.json()[0]);

    await Promise.all([postgres.start(), influx.start()]);
    const counted = (rows) => rows.reduce((sum, { room, count }) => sum + (room === 'dairy' ? count : 0), 0);
    const points = () => influx.query('SELECT room, mean, count FROM room_temperature');
    await until(
      async () => counted(await history()) >= dairyReadings && counted(await points()) >= dairyReadings,
    );
    const dairy = (rows) =>
      rows.filter(({ room }) => room === 'dairy').map((row) => ({ ...row, time: +row.time }));
    expect(counted(await history())).toBe(dairyReadings);
    expect(dairy(await points())).toEqual(dairy(await history()));
  },
);
