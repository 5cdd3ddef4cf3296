import { existsSync, readdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { unzipSync } from 'fflate';
import { blobDownload, blobUpload, remoteZip, tableInsert, tableLookup, tableRange } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { tempDir, until } from '../support/basics.js';
import { openSink } from '../support/in-process/open-sink.js';

const file = (name) => ({ name, bytes: Buffer.from(`content of ${name}`) });
const row = (sensor, time) => ({ sensor, time, values: { t: time } });

let storeDir;
beforeEach(() => {
  storeDir = tempDir();
  vi.stubEnv('FRESHET_BLOBS', undefined).stubEnv('FRESHET_TABLES', undefined);
});
afterEach(() => vi.unstubAllEnvs());

async function run(operator, inputs, context = {}) {
  const h = await testOperator(operator, { context: { storeDir, ...context } });
  onTestFinished(() => h.close());
  await h.push(...inputs);
  return h;
}

const reasons = (h) => h.rejected.map(({ reason }) => reason);

describe('blob operators', () => {
  it("upload into the topology's folder, from which another topology can download", async () => {
    const up = await run(blobUpload(), [file('a.model'), { name: 'b' }, file('')], { topology: 'train' });
    expect(up.output).toEqual(['a.model']);
    expect(up.rejected).toHaveLength(2);
    expect(existsSync(join(storeDir, 'blobs/train/a.model'))).toBe(true);

    const down = await run(blobDownload({ folder: 'train' }), ['none', 'a.model']);
    expect(down.output).toEqual([file('a.model')]);
    expect(reasons(down)).toEqual(['there is no blob "none" in "train"']);
  });

  it("delete their own folder's blobs after keepMs", async () => {
    const path = (name) => join(storeDir, 'blobs', name);
    await run(blobUpload({ folder: 'a' }), [file('old/x'), file('recent')]);
    await run(blobUpload({ folder: 'ab' }), [file('old')]);
    for (const [name, hours] of Object.entries({ 'a/old/x': 25, 'a/recent': 23, 'ab/old': 25 }))
      utimesSync(path(name), 0, Date.now() / 1_000 - hours * 3_600);
    await run(blobUpload({ folder: 'a', keepMs: 24 * 3_600_000 }), [file('new')]);
    await until(() => !existsSync(path('a/old')));
    expect([readdirSync(path('a')), readdirSync(path('ab'))]).toEqual([['new', 'recent'], ['old']]);
  });

  it('keep simulated blobs apart in the store that FRESHET_BLOBS names', async () => {
    const shared = tempDir();
    vi.stubEnv('FRESHET_BLOBS', shared);
    await run(blobUpload(), [file('a')], { simulated: true });
    expect(readdirSync(shared)).toEqual(['simulated']);
    expect((await run(blobDownload(), ['a'])).output).toEqual([]);
    expect((await run(blobDownload(), ['a'], { simulated: true })).output).toEqual([file('a')]);
  });

  it('store full archives and timed-out ones, across a restart', async () => {
    const h = await run(remoteZip({ count: 2, maxWaitMs: 100 }), [file('a')]);
    await h.restart();
    await h.push(file('b'), file('c'));
    await h.advance(100);
    const archives = (await run(blobDownload(), h.output)).output;
    expect(archives.map(({ bytes }) => Object.keys(unzipSync(bytes)))).toEqual([['a', 'b'], ['c']]);
  });
});

describe('table operators', () => {
  const table = 'rows';
  const everything = [{ from: 0, to: Infinity }];

  it('read back what was inserted, once after a replay', async () => {
    const rows = [row('a', 10), row('b', 20), row('a', 30)];
    const sink = await openSink(tableInsert({ table }), { storeDir });
    await sink.write(rows, { now: 500 });
    await sink.write(rows, { now: 500 });

    const byTime = await run(tableRange({ table }), [{ from: 10, to: 30 }, { from: 'x' }]);
    expect(byTime.output).toEqual([{ from: 10, to: 30, rows: rows.slice(0, 2) }]);
    expect(reasons(byTime)).toEqual(['a range must be { from, to }, in milliseconds']);
    const byLogged = await run(tableRange({ table, by: 'logged', limit: 2 }), [{ from: 500, to: 501 }]);
    expect(byLogged.output[0].rows).toEqual(rows.slice(1));

    const found = await run(tableLookup({ table }), [
      { sensor: 'a', time: 10 },
      { sensor: 'c' },
      { sensor: 'a' },
    ]);
    expect(found.output).toEqual([rows[0], rows[2]]);
    expect(reasons(found)).toEqual(['"rows" has no row of "c"']);
  });

  it('keep the rows of two topologies whose ids are alike, until they expire', async () => {
    const open = (topology) => openSink(tableInsert({ table, keepMs: 100 }), { storeDir, topology });
    const [one, two] = [await open('one'), await open('two')];
    await one.write([row('a', 1)], { now: 0 });
    await two.write([row('b', 1)], { now: 50 });
    expect((await run(tableRange({ table }), everything)).output[0].rows).toHaveLength(2);
    await two.write([row('c', 2)], { now: 120, firstId: 1 });
    expect((await run(tableRange({ table }), everything)).output[0].rows).toEqual([row('b', 1), row('c', 2)]);
  });

  it('keep simulated rows apart in the store that FRESHET_TABLES names', async () => {
    vi.stubEnv('FRESHET_TABLES', tempDir());
    await (await openSink(tableInsert({ table }), { simulated: true })).write([row('a', 1)]);
    expect((await run(tableRange({ table }), everything)).output[0].rows).toEqual([]);
    expect((await run(tableRange({ table }), everything, { simulated: true })).output[0].rows).toHaveLength(
      1,
    );
  });
});
