import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tasmota, zigbee } from '../../examples/cold-room/simulator.js';
import { meter, tariff } from '../../examples/energy/simulator.js';
import { lacks, ROOT, until } from '../support/basics.js';
import { startInfluxdb } from '../support/influxdb.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';
import { recordingServer } from '../support/recording-server.js';
import { freePort } from '../support/ports.js';
import { startRun } from '../support/run.js';

test.each([
  'topologies/etl.ts',
  'topologies/train.ts',
  'topologies/pred.ts',
  'examples/vibration/topology.ts',
  'examples/energy/topology.ts',
  'examples/oee/topology.ts',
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

test('the energy bill is right across kill -9, with a backlog on each input in turn', async () => {
  const HOUR = 3_600_000;
  const midnight = Date.parse('2025-03-30T00:00+01:00');
  const args = ['--nodes', '1', '--port', String(await freePort())];
  let run = await startRun('examples/energy/topology.ts', args);
  const client = await outsideClient(run.brokerUrl, 'freshet/energy/out/daily', {
    clientId: 'bills',
    clean: false,
  });

  // The barn draws 2 kW, and its meter is reset after 12 hours. The price rises by a cent each hour.
  const reading = (hour) =>
    meter('barn', midnight + hour * HOUR, hour > 12 ? 2 * (hour - 12) : 700.1 + 2 * hour);
  const price = (hour) => tariff(midnight + hour * HOUR, (20 + hour) / 100);
  async function send(messageOf, from, to) {
    for (let hour = from; hour < to; hour++)
      await client.publish(messageOf(hour).topic, messageOf(hour).payload);
  }
  async function crash() {
    await run.killWithNodes();
    run = await startRun('examples/energy/topology.ts', args, { dataDir: run.dataDir });
  }

  await send(price, 0, 5);
  await send(reading, 0, 10);
  await crash();
  await send(price, 5, 20);
  await send(reading, 10, 15);
  await crash();
  await send(reading, 15, 25);
  await send(price, 20, 26);

  await client.received(1);
  const cents = Array.from({ length: 23 }, (_, hour) => 2 * (20 + hour)).reduce((sum, cost) => sum + cost);
  expect(client.json()[0]).toMatchObject({
    key: 'barn',
    start: midnight,
    revision: 0,
    kwh: 46,
    cost: cents / 100,
  });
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
