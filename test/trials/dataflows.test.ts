import { parsePayload } from 'freshet/operators';
import { describe, expect, test } from 'vitest';
import { lacks, tempDir, until } from '../support/basics.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { lacksPostgres, startPostgres } from '../support/postgres.js';
import { expectedOf, linesOf, rowsOf } from '../support/riotbench.js';
import { patientCluster, startRun } from '../support/run.js';
import { startSeaweedfs } from '../support/seaweedfs.js';

/** Runs topologies side by side, on one broker and one data directory. */
async function startAll(names, env) {
  const broker = await startMosquitto({ config: ['max_queued_messages 0'] });
  const [dataDir, runs] = [tempDir(), {}];
  for (const name of names) {
    const options = { dataDir, env: { FRESHET_TRAIN_SECONDS: '2', ...env } };
    runs[name] = await startRun(name, ['--broker', broker.url, ...patientCluster()], options);
  }
  const client = await outsideClient(broker.url, ['freshet/+/out/#', 'freshet/+/rejected']);
  const feed = (lines) => Promise.all(lines.map((line) => client.publish('sensors/feed', line)));
  const models = () =>
    client.messages
      .filter(({ topic }) => topic.includes('/out/models/'))
      .map(({ payload }) => String(payload));

  /** Feeds `line` until both of PRED's outputs come from models for which `isWanted` holds. */
  const predictsWith = (isWanted, line) =>
    until(async () => {
      const before = client.texts('freshet/pred/out/class').length;
      await feed([line]);
      await client.received(before + 1, 'freshet/pred/out/class');
      return ['class', 'error'].every((out) =>
        isWanted(`${client.json(`freshet/pred/out/${out}`).at(-1)?.model}.json`),
      );
    });
  return { runs, client, feed, models, predictsWith };
}

describe.skipIf(lacks('mosquitto', 'shared'))('the four dataflows, across processes', () => {
  test.each(['SYS', 'TAXI'])('run on the %s sample', async (dataset) => {
    const { runs, client, feed, models, predictsWith } = await startAll(['stats', 'etl', 'train', 'pred']);
    const [lines, rows, { idField, rangeFilter, distinctSensorIds }] = [linesOf, rowsOf, expectedOf].map(
      (of) => of(dataset),
    );
    await feed(lines);

    const distinct = () => client.json('freshet/stats/out/distinct').flat();
    await until(() => new Set(distinct().map(({ id }) => id)).size === lines.length);
    expect(Math.abs(distinct().at(-1).value / distinctSensorIds - 1)).toBeLessThan(0.05);

    const packs = (await client.received(lines.length, 'freshet/etl/out/senml')).map(({ payload }) =>
      Object.fromEntries(parsePayload(payload, { now: 0 }).map(({ name, value }) => [name, value])),
    );
    expect(packs.map((pack) => pack[idField])).toEqual(rows.map(({ sensor }) => sensor));
    for (const [name, count] of Object.entries(rangeFilter.outOfRange)) {
      expect(rows.filter(({ values }, i) => packs[i][name] !== values[name])).toHaveLength(count);
    }

    await predictsWith((model) => models().includes(model), lines[0]);
    expect(client.messages.filter(({ topic }) => topic.endsWith('/rejected'))).toEqual([]);
    for (const run of Object.values(runs)) {
      const { tasks } = await run.ready();
      expect(new Set(tasks.map(({ node }) => node)).size).toBeGreaterThan(1);
    }
  });
});

test.skipIf(lacks('mosquitto', 'weed') || lacksPostgres())(
  'ETL, TRAIN and PRED lose and duplicate no row while PostgreSQL, and then S3, is stopped',
  async () => {
    const postgres = await startPostgres();
    const s3 = await startSeaweedfs();
    const env = { ...s3.env, FRESHET_TABLES: postgres.url, FRESHET_BLOBS: s3.url };
    const { runs, client, feed, models, predictsWith } = await startAll(['etl', 'train', 'pred'], env);

    let fed = 0;
    const row = (serial) => {
      const [temperature, humidity, light, dust] = [
        20 + (serial % 13),
        40 + (serial % 7),
        2_000 + (serial % 101),
        300 + (serial % 29),
      ];
      return {
        serial,
        temperature,
        humidity,
        light,
        dust,
        airquality_raw: 2 * temperature + humidity + (serial % 3),
      };
    };
    const feedRows = (count) => feed(Array.from({ length: count }, () => row(fed++)));
    const stored = async () =>
      (
        await postgres.query(
          `SELECT (data->'values'->>'serial')::int AS serial FROM readings WHERE data->'values'->>'serial' <> '-1' ORDER BY 1`,
        )
      ).map(({ serial }) => serial);
    const probe = { ...row(0), serial: -1 };

    await feedRows(300);
    await predictsWith((model) => models().includes(model), probe);

    for (const [store, writer] of [
      [postgres, runs.etl],
      [s3, runs.train],
    ]) {
      await store.stop();
      const predictions = client.texts('freshet/pred/out/class').length;
      await feedRows(300);
      await until(() => writer.stderr.includes(`ECONNREFUSED 127.0.0.1:${store.port}`));
      await client.received(predictions + 300, 'freshet/pred/out/class');
      const before = new Set(models());
      await store.start();
      await feedRows(100);
      await until(async () => (await stored()).length >= fed);
      await predictsWith((model) => models().includes(model) && !before.has(model), probe);
    }
    expect(await stored()).toEqual([...Array(fed).keys()]);
    expect(client.messages.filter(({ topic }) => topic.endsWith('/rejected'))).toEqual([]);
  },
);
