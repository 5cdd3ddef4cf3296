// Backups and savepoints of live processes. Reading n must always be the (n + 1)th that the topology has counted.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { openTableStore } from '../../src/stores/tables/open.js';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { onCleanup } from '../support/cleanup.js';
import { freshet, jsonLines, spawnVerb } from '../support/cli.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startRun } from '../support/run.js';

const ONE_NODE = ['--nodes', '1'];
const PROBE = -1;

/** A probe is not counted, and its result has the count so far. Its logs are small, so that they are trimmed often. */
const counter = ({ name = 'counter', step = 1, source = 'in', sourceOptions = '', broker = '' } = {}) =>
  tempFile(
    'topology.ts',
    `import { topology } from 'freshet';
    import { fromMqtt, tableInsert, toMqtt } from 'freshet/operators';
    import { map, scan } from 'rxjs';
    export default topology('${name}', (t) => {
      const counts = t
        .source('${source}', fromMqtt('${name}/in', { ${broker} }), { maxBytes: 2 ** 23, ${sourceOptions} })
        .pipe('parse', map(({ payload }) => JSON.parse(Buffer.from(payload).toString())))
        .pipe('count', scan(({ count }, { n }) => ({ n, count: n < 0 ? count : count + ${step} }), { count: 0 }))
        .buffer('spill', { maxBytes: 2 ** 17 });
      counts.sink('out', toMqtt({ topic: '${name}/out' }));
      counts
        .pipe('row', map(({ n }) => ({ sensor: '${name}', time: n })))
        .sink('rows', tableInsert({ table: 'rows' }));
    }, { checkpointMs: 100 });`,
  );

async function connect(url, name = 'counter', inputUrl = url) {
  const [results, input] = [await outsideClient(url, `${name}/out`), await outsideClient(inputUrl)];
  const send = (n) =>
    input.publish(`${name}/in`, { n, padding: 'x'.repeat(n < meter.paddedUntil ? 50_000 : 0) });
  let [isSending, sending] = [];
  const meter = {
    results: results.json,
    input,
    sent: 0,
    paddedUntil: 0,
    acknowledged: 0,
    start() {
      isSending = true;
      onCleanup(() => (isSending = false));
      sending = (async () => {
        for (; isSending; await sleep(10)) {
          await Promise.all(Array.from({ length: 5 }, () => send(meter.sent++)));
          meter.acknowledged = meter.sent;
        }
      })();
    },
    more: (count, target = meter.sent + count) => until(() => meter.acknowledged >= target),
    stop: () => ((isSending = false), sending),
    async count() {
      const before = results.messages.length;
      await send(PROBE);
      const probe = () => results.json().find(({ n }, i) => i >= before && n === PROBE);
      return (await until(probe)).count;
    },
  };
  return meter;
}

async function verb(args, dataDir) {
  const outcome = await freshet([...args, '--data-dir', dataDir, '--json']);
  expect(outcome.code, outcome.stderr).toBe(0);
  return jsonLines(outcome.stdout);
}

async function startServer(dataDir) {
  const server = spawnVerb(['serve', '--data-dir', dataDir, '--port', '0', '--http', '0', ...ONE_NODE]);
  const record = await until(() => JSON.parse(readFileSync(join(dataDir, '_server/run.json'), 'utf8')));
  return Object.assign(server, { brokerUrl: record.broker[0] });
}

/** The table has a row for each reading that was counted, so its rows say what the count must be. */
async function expectExact(meter, dataDir, atLeast, name = 'counter') {
  const count = await meter.count();
  expect(count).toBeGreaterThanOrEqual(atLeast);
  expect(meter.results().filter(({ n, count }) => n !== PROBE && count !== n + 1)).toEqual([]);
  const table = await openTableStore(join(dataDir, 'stores/tables'), 'rows');
  onCleanup(() => table.close());
  await until(() => table.lookup(name, PROBE));
  const rows = await table.range({ from: 0, to: Infinity, by: 'time', limit: 1e6 });
  const times = rows.flatMap(({ sensor, time }) => (sensor === name ? time : []));
  expect([...new Set(times)]).toEqual(Array.from({ length: count }, (_, n) => n));
}

it('rolls a server back with its state, and restores its backup elsewhere, all under load', async () => {
  const [dataDir, copy, file] = [tempDir(), tempDir(), join(tempDir(), 'backup.tar.gz')];
  const server = await startServer(dataDir);
  await verb(['deploy', counter()], dataDir);
  const meter = await connect(server.brokerUrl);
  await meter.input.publish('counter/in', 'no JSON');
  await meter.input.publish('note', 'retained', { retain: true });
  meter.start();
  await meter.more(100);
  await verb(['deploy', counter({ step: 1_000, source: 'input', sourceOptions: "was: 'in'" })], dataDir);
  meter.paddedUntil = meter.sent + 80;
  await until(() =>
    readdirSync(join(dataDir, 'counter/logs/source-input')).some((name) => name.endsWith('.kept')),
  );
  expect(meter.results().at(-1).count).toBeGreaterThan(meter.sent);

  const { acknowledged } = meter;
  await verb(['backup', '--out', file], dataDir);
  await verb(['rollback', '--with-state'], dataDir);
  await meter.more(100);
  await meter.stop();
  expect(await meter.count()).toBe(meter.sent);
  expect(await freshet(['restore', file, '--data-dir', dataDir])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is in use'),
  });
  await server.stop();

  // The copy comes up on the faulty version, and has all that it needs to go back too.
  await verb(['restore', file], copy);
  for (const path of [file, join(copy, 'keys/seal.key')]) expect(statSync(path).mode & 0o777).toBe(0o600);
  const restored = await startServer(copy);
  await until(async () => (await verb(['status'], copy))[0].state === 'running');
  await verb(['rollback', '--with-state'], copy);
  await expectExact(await connect(restored.brokerUrl), copy, acknowledged);
  expect(await verb(['rejected', 'list'], copy)).toMatchObject([{ step: 'parse' }]);
  const reader = await outsideClient(restored.brokerUrl, 'note');
  expect(await reader.received(1)).toMatchObject([{ retain: true }]);
});

it('backs up two live runs, one with its checkpoints elsewhere', async () => {
  const [dataDir, outside, file] = [tempDir(), tempDir(), join(tempDir(), 'backup.tar.gz')];
  const copy = join(tempDir(), 'new', 'data');
  const names = ['first', 'second'];
  const meters = await Promise.all(
    names.map(async (name, i) => {
      const flags = i === 0 ? ONE_NODE : [...ONE_NODE, '--checkpoints', outside];
      const run = await startRun(counter({ name, sourceOptions: 'keepMs: 0' }), flags, { dataDir });
      return Object.assign(await connect(run.brokerUrl, name), { run });
    }),
  );
  for (const meter of meters) Object.assign(meter, { paddedUntil: 80 }).start();
  await Promise.all(meters.map((meter) => meter.more(100)));
  const acknowledged = meters.map((meter) => meter.acknowledged);
  const [{ warnings }] = await verb(['backup', '--out', file], dataDir);
  expect(warnings).toEqual([expect.stringContaining(`checkpoints of "second" from ${outside}`)]);
  await Promise.all(meters.map((meter) => meter.stop().then(() => meter.run.kill())));

  await verb(['restore', file], copy);
  expect(readdirSync(join(copy, '..'))).toEqual(['data']);
  for (const [i, name] of names.entries()) {
    const run = await startRun(counter({ name }), ONE_NODE, { dataDir: copy });
    await expectExact(await connect(run.brokerUrl, name), copy, acknowledged[i], name);
    await run.stop();
  }
});

it.skipIf(lacks('mosquitto'))(
  "leaves a live original its session, and takes a stopped one's over",
  async () => {
    const { url } = await startMosquitto();
    const topology = counter({ broker: `broker: '${url}'` });
    const [file, copy, successor] = [join(tempDir(), 'backup.tar.gz'), tempDir(), tempDir()];
    const original = await startRun(topology, ONE_NODE);
    const meter = await connect(original.brokerUrl, 'counter', url);
    const sendSome = async () => (meter.start(), await meter.more(20), meter.stop());
    await sendSome();
    expect(await meter.count()).toBe(meter.sent);
    await verb(['backup', '--out', file], original.dataDir);
    const [beside] = await verb(['restore', file], copy);
    expect(beside.warnings).toEqual([expect.stringContaining('start new sessions')]);
    expect(existsSync(join(copy, 'counter/run.json'))).toBe(false);

    const twin = await startRun(topology, ONE_NODE, { dataDir: copy });
    const twinMeter = await connect(twin.brokerUrl, 'counter', url);
    await sendSome();
    expect([await twinMeter.count(), await meter.count()]).toEqual([meter.sent, meter.sent]);
    const [last, twinLast] = [meter, twinMeter].map(({ results }) =>
      results().find(({ n }) => n === meter.sent - 1),
    );
    expect(twinLast.id).not.toBe(last.id);
    await Promise.all([original.stop(), twin.stop()]);

    await verb(['backup', '--out', file], original.dataDir);
    await sendSome();
    const [instead] = await verb(['restore', file], successor);
    expect(instead.warnings).toEqual([expect.stringContaining('take over')]);
    const run = await startRun(topology, ONE_NODE, { dataDir: successor });
    expect(await (await connect(run.brokerUrl, 'counter', url)).count()).toBe(meter.sent);
  },
);
