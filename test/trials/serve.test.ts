import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import mqtt from 'mqtt';
import { expect, onTestFinished, test } from 'vitest';
import { padded } from '../../src/stores/checkpoints/epochs.js';
import { sessionsIn } from '../../src/worker/mqtt-sessions.js';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { jsonLines, spawnVerb } from '../support/cli.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { patientCluster, startRun } from '../support/run.js';
import { startServe } from '../support/serve.js';

const MAX_READINGS = 50_000;

/** A topology that counts the readings on `NAME/#`. Reading n holds the number n, so its count must be n too. */
function counter(name, stepOptions = {}) {
  const options = JSON.stringify(stepOptions);
  const file = tempFile('results', '');
  const results = () => jsonLines(readFileSync(file, 'utf8').replace(/[^\n]*$/, ''));
  let sent = 0;
  const send = (client) => client.publish(`${name}/meter`, `${++sent}`);
  return {
    results,
    send,
    release: (label, extra = '') =>
      tempFile(
        `${label}.ts`,
        `import { appendFileSync } from 'node:fs';
         import { defineOperator, defineSink, topology } from 'freshet';
         import { fromMqtt, toMqtt } from 'freshet/operators';
         import { map, scan } from 'rxjs';
         const toFile = defineSink('file', { open: () => ({ async write(batch) {
           const lines = batch.map(({ value }) => JSON.stringify({ ...value, label: '${label}' }) + '\\n');
           appendFileSync(${JSON.stringify(file)}, lines.join(''));
         } }) });
         export default topology('${name}', (t) => {
           const numbers = t.source('in', fromMqtt('${name}/#'), ${options}).pipe('parse', map(({ payload }) => {
             const n = Number(Buffer.from(payload).toString());
             if (n === 1) console.log('${name} has begun');
             return n;
           }), ${options});
           numbers.keyBy(() => 'all')
             .pipe('count', scan(({ count }, n) => ({ n, count: count + 1 }), { n: 0, count: 0 }), ${options})
             .sink('out', toFile, ${options});
           ${extra}
         });`,
      ),
    /** Publishes 200 readings a second. The function that it returns stops that, once all are acknowledged. */
    load(client) {
      const [acks, startedAt] = [[], performance.now()];
      const timer = setInterval(() => {
        while (acks.length < Math.min(MAX_READINGS, (performance.now() - startedAt) / 5))
          acks.push(send(client));
      }, 20);
      onTestFinished(() => clearInterval(timer));
      return () => (clearInterval(timer), Promise.all(acks));
    },
    async expectExact() {
      await until(() => results().at(-1)?.n === sent);
      expect(
        results()
          .filter(({ n, count }) => n !== count)
          .slice(0, 5),
      ).toEqual([]);
      expect(new Set(results().map(({ n }) => n)).size).toBe(sent);
    },
  };
}

/** A server that accepts connections, and never answers. */
async function silentServer() {
  const server = createServer((socket) => socket.on('error', () => {}).unref());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

test('under load, an update, broken releases and a rollback leave counts exact, and a neighbour undisturbed', async () => {
  const server = await startServe([...patientCluster([{ id: 'a' }, { id: 'b' }]), '--log-format', 'json']);
  const [meters, other] = [counter('meters'), counter('other')];
  const deploy = (file, ...flags) => server.verb('deploy', file, '--json', '--ready-within', '90', ...flags);
  const runs = (label) => until(() => meters.results().at(-1)?.label === label);
  expect(await server.verb('status', '--json')).toMatchObject({ code: 0, stdout: '' });
  for (const { stderr } of await Promise.all([deploy(meters.release('v1')), deploy(other.release('v1'))]))
    expect(stderr).toBe('');
  const { startedAt } = await server.status('other');
  const client = await outsideClient(server.brokerUrl);
  const stops = [meters.load(client), other.load(client)];
  await runs('v1');

  // Two deploys at once take turns.
  const updates = await Promise.all([deploy(meters.release('v2')), deploy(meters.release('v2'))]);
  expect(updates.map(({ stdout }) => JSON.parse(stdout).version).sort()).toEqual([2, 3]);
  await runs('v2');
  expect(
    meters
      .results()
      .filter(({ n }, i) => n !== i + 1)
      .slice(0, 5),
  ).toEqual([]);

  const invalid = await deploy(meters.release('bad', `console.log('a clue'); throw new Error('a typo');`));
  expect(invalid).toMatchObject({ code: 1, stderr: expect.stringMatching(/a typo.*a clue/s) });
  const broker = `{ url: 'mqtt://127.0.0.1:${await silentServer()}' }`;
  const neverReady = `t.source('more', fromMqtt('more/#', { broker: ${broker} })).sink('echo', toMqtt());`;
  expect(await deploy(meters.release('bad', neverReady), '--ready-within', '2')).toMatchObject({
    code: 1,
    stderr: 'freshet: version 4 was not deployed: it was not ready within 2 s; version 3 is running\n',
  });
  await runs('v2');

  await deploy(meters.release('v5'));
  await runs('v5');
  expect((await server.verb('rollback', 'meters')).stdout).toBe('meters: version 3 is running.\n');
  await runs('v2');

  await Promise.all(stops.map((stop) => stop()));
  await meters.expectExact();
  await other.expectExact();
  expect(
    other
      .results()
      .filter(({ n }, i) => n !== i + 1)
      .slice(0, 5),
  ).toEqual([]);
  expect(await server.status('other')).toMatchObject({ startedAt, version: 1, state: 'running' });
  const versions = jsonLines((await server.verb('versions', 'meters', '--json')).stdout);
  expect(versions.map(({ version, current }) => (current ? [version] : version))).toEqual([1, 2, [3], 5]);

  const { stdout: logs } = await server.verb('logs', 'other');
  expect(logs).toContain('other has begun');
  expect(logs).not.toContain('meters');
  process.kill(server.pid, 'SIGHUP');
  expect(await server.verb('shutdown')).toMatchObject({ code: 0 });
  expect(await server.exited).toBe(0);
  expect(jsonLines(server.output)).toContainEqual(
    expect.objectContaining({ topology: 'meters', stream: 'stdout', message: 'meters has begun' }),
  );
});

test('a server that is killed during a deploy comes back with the old version or the new one', async () => {
  let server = await startServe(['--nodes', '1']);
  const { dataDir } = server;
  const meters = counter('meters');
  await server.verb('deploy', meters.release('v1'), '--ready-within', '90');
  const moments = [
    (version) => existsSync(join(dataDir, 'meters/state/job/versions', padded(version))),
    async (version) => (await server.status('meters')).version === version,
    async (version) => {
      const status = await server.status('meters');
      return status.version === version && (status.state === 'running' || status.events.length > 0);
    },
  ];

  let current = 1;
  for (const hasCome of moments) {
    const client = await outsideClient(server.brokerUrl, [], { reconnectPeriod: 0 });
    const deployed = server.verb('deploy', meters.release(`v${current + 1}`), '--ready-within', '90');
    // No reading is in flight at the kill, since its publisher could not know whether it was stored.
    while (!(await hasCome(current + 1))) await Promise.all([meters.send(client), sleep(5)]);
    await server.kill();
    const { code } = await deployed;

    server = await startServe(['--nodes', '1'], { dataDir });
    const { version } = await server.until('meters', ({ state }) => state === 'running');
    expect(code === 0 ? [current + 1] : [current, current + 1]).toContain(version);
    current = version;
    await meters.send(await outsideClient(server.brokerUrl, [], { reconnectPeriod: 0 }));
    await meters.expectExact();
    expect(meters.results().at(-1).label).toBe(`v${version}`);
  }
});

test('a topology passes between run and serve, and its owner can stop, start and remove it', async () => {
  const meters = counter('meters');
  const sendTo = async ({ brokerUrl }) =>
    meters.send(await outsideClient(brokerUrl, [], { reconnectPeriod: 0 }));
  let run = await startRun(meters.release('v1'), ['--nodes', '1']);
  const { dataDir } = run;
  // With no terminal, as under nohup.
  process.kill(run.pid, 'SIGHUP');
  await sendTo(run);
  await meters.expectExact();

  let server = await startServe(['--nodes', '1'], { dataDir });
  expect((await server.verb('status')).stdout).toMatch(/^meters +1 +running +ok$/m);
  expect((await server.verb('start', 'meters')).stderr).toContain('"meters" is already running');
  expect((await server.verb('stop')).code).toBe(0);
  expect(await run.exited).toBe(0);
  const logs = spawnVerb(['logs', '-f', '--data-dir', dataDir]);
  await logs.started((output) => output.includes('meters has begun'));
  expect((await server.verb('start')).stdout).toBe('meters: version 1 is running.\n');
  await until(() => logs.stdout.includes('version 1 is running'));
  expect((await server.verb('run', meters.release('v1'))).stderr).toContain('belongs to the server');
  await sendTo(server);
  await meters.expectExact();

  const get = (path) => fetch(server.httpUrl + path);
  expect(await (await get('/api/overview')).json()).toMatchObject([{ name: 'meters', version: 1 }]);
  expect(await (await get('/metrics')).text()).toContain('freshet_ready{topology="meters"} 1');
  expect((await get('/topologies/meters')).url).toBe(`${server.httpUrl}/topologies/meters/`);
  const codes = { '/healthz': 200, '/api/status': 404, '/topologies/meters/assets/main.js': 200 };
  Object.assign(codes, { '/topologies/..%2Fmeters/': 404, '/topologies/%ff/': 400 });
  for (const [path, code] of Object.entries(codes))
    expect([path, (await get(path)).status]).toEqual([path, code]);

  const tokenFile = join(dataDir, '_server/control.token');
  expect(statSync(tokenFile).mode & 0o077).toBe(0);
  const authorization = `Bearer ${readFileSync(tokenFile, 'utf8')}`;
  async function post(path, headers) {
    const sent = request(server.httpUrl + path, { method: 'POST', headers, agent: false }).end('{}');
    return (
      await once(
        sent.on('error', () => {}),
        'response',
      )
    )[0].resume().statusCode;
  }
  for (const path of [
    '/api/control/deploy',
    '/api/control/shutdown',
    '/topologies/meters/api/control/stop',
  ]) {
    expect(await post(path, {})).toBe(401);
    expect(await post(path, { authorization, origin: 'http://elsewhere.example' })).toBe(403);
    expect(await post(path, { authorization, 'content-length': 2 ** 30 })).toBe(413);
  }

  // What the broker has acknowledged for a stopped topology goes with the data directory.
  await server.verb('stop');
  await sendTo(server);
  await server.stop();
  run = await startRun(meters.release('v2'), ['--nodes', '1'], { dataDir });
  await meters.expectExact();
  await run.stop();

  server = await startServe(['--nodes', '1'], { dataDir });
  expect(await server.status('meters')).toMatchObject({ state: 'stopped', version: 2 });
  await sendTo(server);
  expect((await server.verb('remove')).stdout).toContain('are kept');
  expect(await (await get('/api/topologies')).json()).toEqual([]);
  await server.verb('start', 'meters');
  await meters.expectExact();
  await server.verb('remove', 'meters', '--delete-data');
  expect(existsSync(join(dataDir, 'meters'))).toBe(false);
});

test.skipIf(lacks('mosquitto'))(
  'on an outside broker and a gateway, deploys lose nothing, and deleting a topology ends its sessions',
  async () => {
    const broker = await startMosquitto();
    const [env, gatewayDir] = [{ FRESHET_KEY: randomBytes(32).toString('hex') }, tempDir()];
    spawnVerb(['node', '--name', 'gateway', '--broker', broker.url, '--data-dir', gatewayDir], { env });
    const cluster = patientCluster([{ id: 'hub' }, { id: 'gateway', remote: true }]);
    const server = await startServe(['--broker', broker.url, ...cluster], { env });
    const deploy = (file, seconds = '90') => server.verb('deploy', file, '--ready-within', seconds);
    const client = await outsideClient(broker.url);
    const neverReady = `t.source('more', fromMqtt('more/#', { broker: 'mqtt://127.0.0.1:${await silentServer()}' }), { on: 'hub' })
      .sink('echo', toMqtt(), { on: 'hub' });`;

    for (const [on, dataDir] of [
      ['hub', server.dataDir],
      ['gateway', gatewayDir],
    ]) {
      const meters = counter('meters', { on });
      expect((await deploy(meters.release('v1'))).stderr).toBe('');
      const stop = meters.load(client);
      expect((await deploy(meters.release('v2'))).stderr).toBe('');
      await until(() => meters.results().at(-1)?.label === 'v2');
      await stop();
      await meters.expectExact();
      if (on === 'gateway') {
        expect((await server.verb('rollback', '--with-state')).stderr).toMatch(
          /standalone.*version 2 is running\n/,
        );
        expect((await deploy(meters.release('bad', neverReady), '5')).stderr).toContain(
          'version 2 is running, but the state stays as the failed version left it',
        );
        await meters.send(client);
        await meters.expectExact();
      }

      const [{ clientId }] = sessionsIn(join(dataDir, 'stores/mqtt-sessions'));
      expect(await server.verb('remove', '--delete-data')).toMatchObject({ code: 0, stderr: '' });
      const visitor = mqtt.connect(broker.url, { clientId, clean: false });
      const [{ sessionPresent }] = await once(visitor, 'connect');
      await visitor.endAsync(true);
      expect(sessionPresent).toBe(false);
      expect(existsSync(join(gatewayDir, 'node/topologies/meters'))).toBe(false);
    }
  },
);
