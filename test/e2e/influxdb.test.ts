import fc from 'fast-check';
import { Rejection } from 'freshet';
import { toInflux, tumblingWindow } from 'freshet/operators';
import { testContext, testOperator } from 'freshet/testing';
import { beforeAll, describe, expect, it } from 'vitest';
import { lacks } from '../support/basics.js';
import { openScope } from '../support/cleanup.js';
import { startInfluxdb } from '../support/influxdb.js';
import { failureOf, openSink } from '../support/in-process/open-sink.js';

describe.skipIf(lacks('influxd'))('toInflux on InfluxDB 1.x', () => {
  let server;
  beforeAll(() => openScope(async () => (server = await startInfluxdb())));

  const sinkWith = (options) =>
    openSink(toInflux({ url: server.url, database: server.database, ...options }));
  const reading = (time, value) => ({ sensor: 's', name: 't', time, value });

  it('stores readings and rows once after a replay', async () => {
    const sink = await sinkWith({ measurement: 'plain' });
    const values = [
      { ...reading(1, 1e21), fields: { room: 'a' } },
      { sensor: 's', time: 2, values: { t: -1e-7, open: true, gone: null } },
    ];
    await sink.write(values);
    await sink.write(values);
    expect(await server.query('SELECT * FROM plain')).toEqual([
      { time: 1, sensor: 's', room: 'a', t: 1e21, open: null },
      { time: 2, sensor: 's', room: null, t: -1e-7, open: true },
    ]);
  });

  it("keeps a window's last revision, even of two in one write", async () => {
    const h = await testOperator(tumblingWindow({ sizeMs: 1_000 }));
    await h.push(reading(1_000, 1), reading(2_000, 8), reading(1_001, 2));
    await h.advance(1_000);
    expect(h.output.map(({ revision }) => revision)).toEqual([0, 1]);
    const sink = await sinkWith({
      point: ({ start, sum }) => ({ measurement: 'amended', fields: { sum }, time: start }),
    });
    await sink.write(h.output);
    expect(await server.query('SELECT * FROM amended')).toEqual([{ time: 1_000, sum: 3 }]);
  });

  it('keeps apart a backlog that is dated by its arrival, and stores it once', async () => {
    const now = 1_700_000_000_000;
    const writer = await toInflux({
      url: server.url,
      database: server.database,
      measurement: 'backlog',
    }).open(testContext());
    const batch = Array.from({ length: 512 }, (_, i) => {
      return { id: `id-${i}`, key: '', now, arrival: now + i / 1_000, value: reading(now, i) };
    });
    for (let writes = 0; writes < 2; writes++) await writer.write(batch, new AbortController().signal);
    expect(await server.query('SELECT t FROM backlog')).toHaveLength(512);
  });

  it('keeps any text as text, wherever it stands', async () => {
    const unit = fc.constantFrom(...' ,="\'\\\n\r\t#a冷🌡');
    const texts = [
      ...new Set(fc.sample(fc.string({ unit, minLength: 1, maxLength: 5 }), { seed: 1, numRuns: 400 })),
    ];
    const point = (text) => ({
      measurement: text,
      tags: { [`${text}k`]: text },
      fields: { [text]: text, n: 1 },
      time: 0,
    });
    await server.query('CREATE DATABASE odd');
    await (await sinkWith({ database: 'odd', point })).write(texts);

    const answer = await fetch(
      `${server.url}/query?db=odd&q=${encodeURIComponent('SELECT *::field FROM /.*/ GROUP BY *')}`,
    );
    const stored = (await answer.json()).results[0].series.map(({ name, tags, columns, values: [row] }) => {
      const field = row.findIndex((value, i) => i > 0 && typeof value === 'string');
      const [key, value] = Object.entries(tags).find(([, each]) => each !== '');
      return [row[field], ...[name, key.slice(0, -1), value, columns[field]].map(decodeURIComponent)];
    });
    expect(stored.sort()).toEqual(texts.map((text) => Array(5).fill(text)).sort());
  });

  it('rejects the culprit of a partial write, and takes the rest again', async () => {
    const sink = await sinkWith({ measurement: 'typed' });
    await sink.write([reading(1, 1)]);
    const error = await failureOf(sink.write([reading(2, 2), reading(3, 'unavailable')]));
    expect([error.constructor, error.message]).toEqual([
      Rejection,
      expect.stringContaining('field type conflict'),
    ]);
    await sink.write([reading(2, 2)]);
    expect((await server.query('SELECT t FROM typed')).map(({ t }) => t)).toEqual([1, 2]);
  });

  it.each([
    [{ database: 'absent' }, 'database not found'],
    [{ retentionPolicy: 'absent' }, 'retention policy not found'],
  ])('waits for %o, and names it', async (options, cause) => {
    const error = await failureOf((await sinkWith(options)).write([reading(1, 1)]));
    expect([error.constructor, error.message]).toEqual([Error, expect.stringContaining(cause)]);
  });

  it('goes on after an outage', async () => {
    const sink = await sinkWith({ measurement: 'outage' });
    await sink.write([reading(1, 1)]);
    await server.stop();
    expect((await failureOf(sink.write([reading(2, 2)]))).constructor).toBe(Error);
    await server.start();
    await sink.write([reading(2, 2)]);
    expect(await server.query('SELECT t FROM outage')).toHaveLength(2);
  });
});
