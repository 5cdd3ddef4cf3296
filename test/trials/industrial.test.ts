import { once } from 'node:events';
import {
  copyFileSync,
  cpSync,
  mkdirSync,
  readdirSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { spawnSync } from 'node:child_process';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { fromOpcUa } from '../../operators/index.js';
import { freePort, ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { openScope, onCleanup } from '../support/cleanup.js';
import { openSource } from '../support/in-process/open-source.js';
import { spawnRun } from '../support/run.js';

const require = createRequire(import.meta.url);
const { DataType, StatusCodes, VariantArrayType } = require('node-opcua-client');
const { OPCUAServer } = require('node-opcua-server');
const { OPCUACertificateManager } = createRequire(require.resolve('node-opcua-server'))(
  'node-opcua-certificate-manager',
);

const PASSWORD = 'correct horse';
let server, port;

beforeAll(() =>
  openScope(async () => {
    const certificates = () =>
      new OPCUACertificateManager({ rootFolder: tempDir(), automaticallyAcceptUnknownCertificate: true });
    port = await freePort();
    server = new OPCUAServer({
      host: '127.0.0.1',
      hostname: '127.0.0.1',
      port,
      serverCapabilities: { minSupportedSampleRate: 0 },
      serverCertificateManager: certificates(),
      userCertificateManager: certificates(),
      userManager: { isValidUser: (name, password) => name === 'freshet' && password === PASSWORD },
    });
    await server.start();
    onCleanup(() => server.shutdown(0));
  }),
);

/** Adds the node `ns=1;s=NAME`, and returns the function that changes it. */
function variable(name, dataType, first, more?) {
  const { addressSpace } = server.engine;
  const node = addressSpace.getOwnNamespace().addVariable({
    organizedBy: addressSpace.rootFolder.objects,
    browseName: name,
    nodeId: `s=${name}`,
    dataType,
    minimumSamplingInterval: 0,
    ...more,
  });
  const arrayType = more?.valueRank ? VariantArrayType.Array : VariantArrayType.Scalar;
  const set = (value, status = StatusCodes.Good, time = new Date()) =>
    node.setValueFromSource({ dataType: DataType[dataType], arrayType, value }, status, time);
  set(first, undefined, new Date(1_700_000_000_000));
  return set;
}

/** Changes a node to each value in turn. The server takes a sample in each turn of the event loop. */
async function count(set, from, to) {
  for (let value = from; value <= to; value++) {
    set(value);
    await new Promise(setImmediate);
  }
}
const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** A way to the server that can lose the server's answers, or be cut. */
async function network() {
  const sockets = [];
  const path = {
    state: 'up',
    lost: '',
    set(state) {
      path.state = state;
      if (state === 'cut') for (const socket of sockets.splice(0)) socket.destroy();
    },
  };
  const relay = createServer((near) => {
    if (path.state === 'cut') return near.destroy();
    const far = connect(port, '127.0.0.1');
    near.pipe(far);
    far.on('data', (bytes) => (path.state === 'up' ? near.write(bytes) : (path.lost += bytes)));
    far.on('close', () => near.destroy());
    for (const socket of [near, far]) sockets.push(socket.on('error', () => {}));
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (path.set('cut'), void relay.close()));
  return Object.assign(path, { url: `opc.tcp://127.0.0.1:${relay.address().port}` });
}

const idsOf = (...names) => Object.fromEntries(names.map((name) => [name, `ns=1;s=${name}`]));
const source = (nodes, options?) =>
  fromOpcUa({
    url: `opc.tcp://127.0.0.1:${port}`,
    sensor: 'press',
    security: 'none',
    samplingMs: 0,
    nodes,
    ...options,
  });

test('values become readings, and what makes none is named', async () => {
  variable('float', 'Float', 21.3);
  variable('flag', 'Boolean', true);
  variable('negative', 'Int64', [0xffffffff, 0xfffffffb]);
  variable('huge', 'UInt64', [0xffffffff, 0xffffffff]);
  variable('text', 'LocalizedText', { text: 'idle' });
  variable('list', 'Double', [1, 2], { valueRank: 1 });
  const setLevel = variable('level', 'Double', 1);
  const { namespaceUri } = server.engine.addressSpace.getOwnNamespace();
  const nodes = {
    ...idsOf('flag', 'negative', 'huge', 'text', 'list', 'level', 'absent'),
    float: { id: `nsu=${namespaceUri};s=float`, unit: 'Cel' },
  };
  const seen = await openSource(source(nodes));
  await until(() => seen.log.length === 6 && seen.problems.length === 2);
  expect(Object.fromEntries(seen.log.map(({ name, value }) => [name, value]))).toEqual({
    float: 21.3,
    flag: true,
    negative: -5,
    huge: '18446744073709551615',
    text: 'idle',
    level: 1,
  });
  expect(seen.log).toContainEqual({
    sensor: 'press',
    name: 'float',
    value: 21.3,
    unit: 'Cel',
    time: 1_700_000_000_000,
  });
  expect(seen.problems).toContain('"absent" (ns=1;s=absent): the server answers BadNodeIdUnknown');

  setLevel(1, StatusCodes.BadSensorFailure);
  await until(() => seen.problems.length === 3);
  expect(seen.letters.map(({ reason }) => reason)).toEqual([
    expect.stringMatching(/"list".*an array of Double/),
    '"level" (ns=1;s=level): its quality is BadSensorFailure',
  ]);
  setLevel(1);
  await until(() => seen.problems.length === 2);
  expect(seen.valuesOf('level')).toEqual([1, 1]);

  await seen.stop();
  expect(server.currentSessionCount).toBe(0);
});

test('an outage and a full log lose and repeat nothing, and a real loss is reported', async () => {
  const set = variable('count', 'Int32', 0);
  const setNote = variable('note', 'String', '');
  variable('still', 'Int32', 5);
  const path = await network();
  const press = source(idsOf('count', 'note', 'still'), { url: path.url, queueSize: 20 });
  const seen = await openSource(press);
  const through = (last) => until(() => seen.valuesOf('count').includes(last));
  async function outage(meanwhile) {
    path.set('cut');
    await until(() => !seen.connected);
    await meanwhile();
    path.set('up');
  }
  await through(0);

  // The server sends this change into a connection that is already dead. A keep-alive may take the request first.
  for (let attempt = 0; !path.lost.includes('unheard'); attempt++) {
    await until(() => seen.connected);
    path.lost = '';
    path.set('deaf');
    setNote(`unheard ${attempt}`);
    await until(() => path.lost);
    await outage(() => {});
    await until(() => seen.valuesOf('note').includes(`unheard ${attempt}`));
  }
  await outage(async () => {
    expect(seen.cause).toContain(path.url);
    await count(set, 1, 10);
  });
  await through(10);

  const makeRoom = seen.fill();
  await until(() => seen.waits > 0);
  await count(set, 11, 20);
  expect(seen.valuesOf('count')).toEqual(range(0, 10));
  makeRoom();
  await through(20);
  expect(seen.valuesOf('count')).toEqual(range(0, 20));
  expect(seen.losses).toEqual([]);

  await outage(() => count(set, 21, 100));
  await through(100);
  expect(seen.losses).toEqual([expect.stringContaining('raise queueSize')]);

  // As after a restart, the server knows nothing of the session.
  await outage(() => {
    for (const session of Object.values(server.engine._sessions))
      server.engine.closeSession(session.authenticationToken, true, 'Terminated');
    set(101);
  });
  await through(101);
  expect(seen.losses.at(-1)).toMatch(/did not keep the changes/);

  await seen.stop();
  set(102);
  await openSource(press, { log: seen.log, storeDir: seen.storeDir });
  await through(102);
  expect(seen.valuesOf('still')).toEqual([5]);
});

test('by default it encrypts, and talks only to a server that the user trusts', async () => {
  const set = variable('secret', 'Int32', 42);
  const path = await network();
  vi.stubEnv('PLC_PASSWORD', 'wrong horse');
  onTestFinished(() => void vi.unstubAllEnvs());
  const login = { username: 'freshet', password: { env: 'PLC_PASSWORD' } };
  const seen = await openSource(source(idsOf('secret'), { url: path.url, security: undefined, login }));
  await until(() => seen.failures.length > 0);
  const [, rejected, trusted] = /move its certificate from (\S+) to (\S+)$/.exec(seen.failures[0]);
  expect(rejected).toBe(join(seen.storeDir, 'opcua', 'rejected'));

  for (const file of readdirSync(rejected)) renameSync(join(rejected, file), join(trusted, file));
  await until(() => /BadUserAccessDenied.*check the option login/.test(seen.cause));
  expect(seen.log).toEqual([]);
  vi.stubEnv('PLC_PASSWORD', PASSWORD);
  await until(() => seen.valuesOf('secret').includes(42));
  expect(seen.failures.join()).not.toContain('horse');

  path.set('cut');
  await until(() => !seen.connected);
  await count(set, 43, 45);
  path.set('up');
  await until(() => seen.valuesOf('secret').includes(45));
  expect([seen.valuesOf('secret'), seen.losses]).toEqual([range(42, 45), []]);
});

const topologyWith = (modbusPort) => `
  import { topology } from 'freshet';
  import { fromModbus, fromOpcUa, toJsonLines } from 'freshet/operators';
  export default topology('plant', (t) => {
    const nodes = { speed: 'ns=1;s=speed', typo: 'ns=1;s=sped' };
    t.source('press', fromOpcUa({ url: 'opc.tcp://127.0.0.1:${port}', security: 'none', sensor: 'press', nodes }))
      .sink('speeds', toJsonLines({ path: '${join(tempDir(), 'out.jsonl')}' }));
    t.source('meter', fromModbus({ host: '127.0.0.1', port: ${modbusPort}, sensor: 'meter', registers: { a: { input: 0 } } }))
      .sink('powers', toJsonLines({ path: '${join(tempDir(), 'out.jsonl')}' }));
  });`;

test('a run reports causes in its health', async () => {
  variable('speed', 'Double', 3);
  const run = spawnRun(tempFile('plant.ts', topologyWith(await freePort())), ['--nodes', '1']);
  const { health } = await run.until(
    ({ health, tasks }) =>
      health.problems.some(({ kind }) => kind === 'input-unreadable') &&
      health.problems.some(({ message }) => message.includes('ECONNREFUSED')) &&
      tasks.some(({ id, received }) => id.startsWith('speeds') && received === 1),
  );
  expect(health.problems.map(({ message }) => message)).toEqual(
    expect.arrayContaining([
      expect.stringMatching(/^meter is not connected to its input: .*ECONNREFUSED/),
      'press cannot read "typo" (ns=1;s=sped): the server answers BadNodeIdUnknown',
    ]),
  );
  expect(run.stdout + run.stderr).not.toContain('NODE-OPCUA');
});

test("check says which package to install, and finds it in the topology's project", () => {
  const peers = ['node-opcua-client', 'modbus-serial'];
  const link = (name, folder) => {
    const path = join(folder, 'node_modules', name);
    mkdirSync(dirname(path), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), path);
  };
  // An installation of Freshet that has its dependencies alone, apart from the project.
  const installed = tempDir();
  copyFileSync(join(ROOT, 'package.json'), join(installed, 'package.json'));
  cpSync(join(ROOT, 'dist'), join(installed, 'dist'), { recursive: true });
  for (const name of Object.keys(require('../../package.json').dependencies)) link(name, installed);
  const project = tempDir();
  writeFileSync(join(project, 'plant.ts'), topologyWith(502));
  const check = () =>
    spawnSync(process.execPath, ['dist/src/cli/main.js', 'check', join(project, 'plant.ts')], {
      cwd: installed,
      env: { ...process.env, NODE_PATH: '' },
      encoding: 'utf8',
    });

  for (const peer of peers) {
    expect(check()).toMatchObject({ status: 1, stderr: expect.stringContaining(`npm install ${peer}@`) });
    link(peer, project);
  }
  expect(check()).toMatchObject({ status: 0, stderr: '' });
});
