import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { csvParse, senmlParse } from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import { expect, it } from 'vitest';
import { brokerFrom } from '../../../src/cli/broker-flags.js';
import { PacedPublisher } from '../../../src/server/paced-publisher.js';
import { linePayloads } from '../../../src/tools/feed/payloads.js';
import { Timeline } from '../../../src/tools/feed/timeline.js';
import { lockFolder } from '../../../src/platform/lock.js';
import { findRun, writeRunRecord } from '../../../src/server/run-record.js';
import { freePort, lacks, tempDir, until } from '../../support/basics.js';
import { freshet, jsonLines } from '../../support/cli.js';
import { embedded } from '../../support/in-process/embedded.js';
import { startMosquitto } from '../../support/mosquitto.js';
import { outsideClient } from '../../support/mqtt-client.js';

const record = (url, more) => ({
  pid: process.pid,
  broker: [url],
  inputs: ['sensors/#'],
  simulated: false,
  ...more,
});

async function running() {
  const broker = await embedded();
  const dir = tempDir();
  writeRunRecord(dir, 'stats', record(broker.url));
  lockFolder(join(dir, 'stats'), 'a run');
  return { url: broker.url, dir };
}

it('feeds a UTF-16 file with CRLF and blank lines to the run in the data directory', async () => {
  const { url, dir } = await running();
  const outside = await outsideClient(url, '#');
  const file = join(dir, 'rows.csv');
  writeFileSync(file, '\uFEFF21 °C\r\n\r\ntwo\r\n', 'utf16le');
  const { code, stdout } = await freshet(['feed', file, '--loop', '2', '--data-dir', dir]);
  expect({ code, stdout }).toEqual({ code: 0, stdout: `published 4 messages to ${url}\n` });
  await outside.received(4);
  expect(outside.texts('sensors/feed')).toEqual(['21 °C', 'two', '21 °C', 'two']);
});

async function parsed(parser, payloads) {
  const h = await testOperator(parser, { now: Date.UTC(2024, 0) });
  await h.push(...payloads.map((payload) => ({ topic: 'a', payload: Buffer.from(payload) })));
  await h.close();
  expect(h.rejected).toEqual([]);
  return h.output;
}

async function payloadsOf(text, options?) {
  const file = join(tempDir(), 'rows.csv');
  writeFileSync(file, text);
  const payloads = [];
  for await (const { payload } of linePayloads(file, expect.unreachable, options)) payloads.push(payload);
  return payloads;
}

const TABLE = 'time,t\n01/02/2023,1.234\n13/02/2023,4.5\n';
const ROWS = [
  { time: Date.UTC(2023, 1, 1), values: { t: 1.234 } },
  { time: Date.UTC(2023, 1, 13), values: { t: 4.5 } },
];

it('feeds CSV a row at a time, and says how to feed it to the other parsers', async () => {
  const { url, dir } = await running();
  const outside = await outsideClient(url, '#');
  const { stderr } = await freshet(['feed', '-', '--data-dir', dir], { input: `Log\n${TABLE}` });
  expect(stderr).toContain('--rows json');
  await outside.received(2);
  expect(await parsed(csvParse(), outside.texts('sensors/feed'))).toMatchObject(ROWS);
});

it.each([
  `Fridge 1, north\n\n${TABLE}`,
  TABLE.replace('\n', '\n,°C\n,\n'),
  `sep=;\n${TABLE.replaceAll(',', ';').replaceAll('.', ',')}`,
  TABLE.replaceAll(',', '\t').toUpperCase(),
])('feeds %j as the clean file', async (text) => {
  const payloads = await payloadsOf(text);
  expect(await parsed(csvParse(), payloads)).toMatchObject(ROWS);
  const renamed = await parsed(csvParse({ columns: ['ts', 'c'] }), payloads);
  expect(renamed).toMatchObject(ROWS.map(({ time, values }) => ({ time, values: { c: values.t } })));
  const readings = await parsed(senmlParse(), await payloadsOf(text, { rows: 'json' }));
  expect(readings).toMatchObject(ROWS.map(({ time, values }) => ({ time, name: 't', value: values.t })));
});

it("reads a long file's first date by its last, and keeps quoted lines together", async () => {
  const note = `${'x'.repeat(999)}\n`.repeat(7) + 'end';
  const payloads = await payloadsOf(`time,note\n${`01/02/2023,"${note}"\n`.repeat(50)}01/13/2023,last`);
  const rows = await parsed(csvParse(), payloads);
  expect(rows.slice(0, -1)).toEqual(
    Array(50).fill({ sensor: 'a', time: Date.UTC(2023, 0, 2), values: { note } }),
  );
});

it.each([
  '1422748800000,{"e":[{"n":"a","v":"1"}]}\n1422748800001,{"e":[]}',
  '1,a,2\n3,b,4',
  'ON\nOFF',
  '21,5\n22,5',
])('feeds %j line by line', async (text) => expect(await payloadsOf(text)).toEqual(text.split('\n')));

it('counts what is in flight when its time is up', async () => {
  const { url, dir } = await running();
  const outside = await outsideClient(url, '#');
  const file = join(dir, 'rows.csv');
  writeFileSync(file, 'row\n'.repeat(1_000));
  const flags = ['--loop', '5', '--rate', '0', '--duration', '0.15', '--json', '--data-dir', dir];
  const { published } = JSON.parse((await freshet(['feed', file, ...flags])).stdout);
  await outside.received(published);
  await outside.publish('end', 'end');
  await until(() => outside.texts('end').length);
  expect(outside.texts('sensors/feed')).toHaveLength(published);
});

it('refuses to loop over a pipe', async () => {
  const pipe = join(tempDir(), 'rows');
  execFileSync('mkfifo', [pipe]);
  expect((await freshet(['feed', pipe, '--loop', '2'])).stderr).toContain('cannot be read twice');
});

it('shows and records what is on a topic, and feeds it back', async () => {
  const { url, dir } = await running();
  const outside = await outsideClient(url);
  const binary = Buffer.of(0x7b, 0xff, 0x80);
  await outside.publish('sensors/a', { temperature: 21.5 }, { retain: true });
  await outside.publish('sensors/b', binary, { retain: true });
  const file = join(dir, 'recording.jsonl');
  const peek = await freshet(['peek', '--count', '2', '--json', '--record', file, '--data-dir', dir]);
  expect(jsonLines(peek.stdout)).toMatchObject([
    { topic: 'sensors/a', name: 'temperature', value: 21.5 },
    { topic: 'sensors/b', reason: expect.any(String) },
  ]);

  const other = await running();
  const listener = await outsideClient(other.url, '#');
  const input = `${readFileSync(file, 'utf8')}torn`;
  const feed = await freshet(['feed', '-', '--json', '--broker', other.url], { input });
  expect(feed).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('line 4 of the recording is damaged'),
  });
  expect(jsonLines(feed.stdout)).toEqual([{ published: 2, failed: 1 }]);
  expect(await listener.received(2)).toMatchObject([
    { topic: 'sensors/a', payload: Buffer.from('{"temperature":21.5}') },
    { topic: 'sensors/b', payload: binary },
  ]);
});

it('ends with one line when the broker is unreachable', async () => {
  const url = `mqtt://127.0.0.1:${await freePort()}`;
  expect(await freshet(['feed', '-', '--broker', url.replace('//', '//me:secret@')], { input: '1' })).toEqual(
    {
      code: 1,
      stdout: '',
      stderr: `freshet: cannot reach the broker at ${url} (connection refused)\n`,
    },
  );
});

it.skipIf(lacks('mosquitto'))('ends with one line when an ACL denies the topic', async () => {
  const { url } = await startMosquitto({ users: { me: 'secret' }, acl: ['user me', 'topic read #'] });
  const env = { FRESHET_BROKER_USERNAME: 'me', FRESHET_BROKER_PASSWORD: 'secret' };
  expect(await freshet(['feed', '-', '--broker', url], { input: '1\n2\n', env })).toMatchObject({
    code: 1,
    stderr: `freshet: the ACL of the broker at ${url} denies publishing to "sensors/feed"\n`,
  });
});

it('paces by timestamps, past disorder and a wrong clock', () => {
  const timeline = new Timeline();
  const start = Date.UTC(2024, 0);
  const rows = [0, 1_000, 500, 2_000, 2.4e12, 3_000].map((ms) => `${start + ms},{}`);
  rows.push('{"temperature":1}', JSON.stringify([{ n: 'a', v: 1, t: start / 1_000 + 5 }]));
  expect(rows.map((payload) => timeline.gapBefore({ payload }))).toEqual([0, 1e3, 0, 1e3, 0, 1e3, 0, 2e3]);
});

it("publishes a simulator's messages under a prefix, skipping its gaps", async () => {
  const stop = new AbortController();
  const topics = [];
  let tick = 0;
  const simulator = {
    rate: 1e3,
    start: () => () => (tick++ % 2 ? undefined : { topic: `${tick}`, payload: '' }),
  };
  const publisher = { publish: async ([{ topic }]) => topics.push(topic) === 3 && stop.abort() };
  const paced = new PacedPublisher(publisher, () => {}, stop.signal);
  await paced.simulate(simulator, undefined, (topic) => `simulated/${topic}`);
  expect(topics).toEqual(['simulated/1', 'simulated/3', 'simulated/5']);
});

it('finds a live run before a simulated one, and never a dead one', () => {
  const dir = tempDir();
  const remove = writeRunRecord(dir, 'live', record('mqtt://a'));
  writeRunRecord(dir, 'trial', record('mqtt://b', { simulated: true }));
  writeRunRecord(dir, 'dead', record('mqtt://c', { pid: 2 ** 30 }));
  for (const name of ['live', 'simulated/trial']) lockFolder(join(dir, name), 'a run');
  // As after a power cut: another process has the id of this one.
  writeRunRecord(dir, 'stale', record('mqtt://d'));
  expect(findRun(dir).topology).toBe('live');
  remove();
  expect(findRun(dir).topology).toBe('trial');
  expect(findRun(join(dir, 'absent'))).toBeUndefined();
});

it('moves a login out of a URL, and never repeats a bad URL', () => {
  expect(brokerFrom({ broker: 'mqtts://me:p%40ss@a:8883, b,ws://c/mqtt' }, {})).toEqual({
    urls: ['mqtts://a:8883', 'mqtt://b', 'ws://c/mqtt'],
    username: 'me',
    password: 'p@ss',
  });
  expect(brokerFrom({}, {})).toBeUndefined();
  expect(() => brokerFrom({ broker: 'http://me:secret@a' }, {})).toThrow(
    /^a broker URL looks like(?!.*secret)/,
  );
  expect(() => brokerFrom({ broker: 'a' }, { FRESHET_BROKER_PASSWORD: 'x' })).toThrow('needs a user name');
});
