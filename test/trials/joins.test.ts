// Meter readings joined to tariffs, through a backlog in the broker's queue and `kill -9`, and then replayed.
import { expect, it } from 'vitest';
import { lacks, tempFile, until } from '../support/basics.js';
import { freshet, jsonLines } from '../support/cli.js';
import { LONG_QUEUE, startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startRun, takenIn } from '../support/run.js';

// With no wait at all, only the knowledge that the broker has more can keep a reading from an old tariff.
const TOPOLOGY = `import { topology } from 'freshet';
  import { fromMqtt, toMqtt } from 'freshet/operators';
  import { map } from 'rxjs';
  const parse = map(({ payload }) => JSON.parse(Buffer.from(payload).toString()));
  export default topology('priced', (t) => {
    const tariffs = t.source('tariffs', fromMqtt('tariffs'), { on: 'cloud' }).pipe('tariff', parse).buffer('kept');
    t.source('meters', fromMqtt('meters'), { on: 'edge' })
      .pipe('reading', parse)
      .keyBy(({ meter }) => meter)
      .joinLatest('price', tariffs.keyBy(({ meter }) => meter), (reading, tariff) => ({ ...reading, from: tariff?.time }), {
        waitMs: 0,
        parallelism: 2,
      })
      .sink('out', toMqtt({ topic: 'out' }));
  }, { checkpointMs: 200 });`;

const METERS = 20;
const HOUR_MS = 3_600_000;
const [TARIFF_MS, READING_MS] = [12_000, 250_000];

const everyMeter = (from, to, stepMs) =>
  Array.from({ length: METERS * Math.ceil((to - from) / stepMs) }, (_, n) => ({
    meter: n % METERS,
    time: from + stepMs * Math.floor(n / METERS),
  }));

it.skipIf(lacks('mosquitto'))(
  "prices each reading right after an hour's backlog and a kill, and in a replay",
  async () => {
    const broker = await startMosquitto({ config: LONG_QUEUE });
    const client = await outsideClient(broker.url, ['out']);
    const publish = (topic, values) => Promise.all(values.map((value) => client.publish(topic, value)));
    const file = tempFile('topology.ts', TOPOLOGY);
    const args = ['--broker', broker.url];
    const first = await startRun(file, args);
    const { dataDir } = first;
    await first.stop();

    const readings = everyMeter(0, HOUR_MS, READING_MS);
    await publish('meters', readings);
    await publish('tariffs', everyMeter(0, HOUR_MS, TARIFF_MS));
    const second = await startRun(file, args, { dataDir });
    await second.until((status) => takenIn(status) > readings.length);
    await second.killWithNodes();

    const third = await startRun(file, args, { dataDir });
    const byId = (results) => new Map(results.map((result) => [result.id, result]));
    await until(() => byId(client.json()).size >= readings.length);
    const live = byId(client.json());
    const lines = (results) => results.map(({ meter, time, from }) => `${meter} ${time} ${from}`).sort();
    const expected = readings.map((reading) => ({
      ...reading,
      from: reading.time - (reading.time % TARIFF_MS),
    }));
    expect(lines([...live.values()])).toEqual(lines(expected));
    for (const result of client.json()) expect(result).toEqual(live.get(result.id));
    await third.stop();

    expect((await freshet(['rejected', 'list', '--json', '--data-dir', dataDir])).stdout).toBe('');
    const replayed = await freshet(['replay', file, '--from', '1h', '--data-dir', dataDir]);
    expect(byId(jsonLines(replayed.stdout).map(({ id, value }) => ({ id, ...value })))).toEqual(live);
  },
);
