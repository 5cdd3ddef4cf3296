// What a user is told when a cluster is set up wrongly, and what nobody is told.
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { freePort, lacks, ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { makeCertificates } from '../support/certificates.js';
import { freshet } from '../support/cli.js';
import { Cluster, remote } from '../support/cluster.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';

const PASSWORD = 'correct-horse-battery';

/** The one line with which a process gives up. */
async function fatalLine(child) {
  expect(await child.exited).toBe(1);
  const lines = child.stderr.split('\n').filter((line) => line && !/ is (joining|up)/.test(line));
  expect(lines).toHaveLength(1);
  return lines[0];
}

/** Makes a process take itself for another release of Freshet. */
function asVersion(version) {
  const manifest = JSON.stringify(join(ROOT, 'package.json'));
  const preload = tempFile('version.cjs', `require(${manifest}).version = '${version}';`);
  return { env: { NODE_OPTIONS: `--require ${preload}` } };
}

describe.skipIf(lacks('mosquitto'))('a cluster that is set up wrongly', () => {
  test('each fault of a node gets one line, and no secret shows', async () => {
    const { files, pem, config } = makeCertificates(tempDir());
    const users = { freshet: PASSWORD, guest: PASSWORD };
    const acl = ['user freshet', 'topic readwrite freshet/#', 'topic read sensors/#'];
    const url = (await startMosquitto({ config, users, acl })).url.replace('mqtt:', 'mqtts:');
    const login = { FRESHET_BROKER_USERNAME: 'freshet', FRESHET_BROKER_PASSWORD: PASSWORD };
    const cluster = new Cluster(['--broker', url], login);
    const trust = ['--ca', files.ca];
    const wire = await outsideClient(url, ['freshet/#'], {
      ca: pem.ca,
      username: 'freshet',
      password: PASSWORD,
    });

    const run = cluster.run('smooth', [...remote('edge'), { id: 'cloud' }], trust);
    const edge = cluster.node('edge', trust);
    const wrongPassword = cluster.node('a', trust, { env: { FRESHET_BROKER_PASSWORD: `${PASSWORD}?` } });
    const untrusting = cluster.node('b');
    const denied = cluster.node('c', [...trust, '--username', 'guest']);
    const stranger = cluster.node('d', trust, { env: { FRESHET_KEY: 'ab'.repeat(32) } });
    await run.ready();

    expect(await fatalLine(wrongPassword)).toContain('wrong user name or password');
    expect(await fatalLine(untrusting)).toContain('untrusted certificate');
    expect(await fatalLine(denied)).toMatch(/ACL .* denies .* freshet\/_\/node\/c/);
    await until(() => stranger.stderr.includes('run/smooth: it has a different cluster key'));
    await until(() => run.stderr.includes('node/d: it has a different cluster key'));

    // The holder of a name has one second to object, so the twin starts only once the others have settled.
    expect(await fatalLine(cluster.node('edge', trust))).toContain('a node named "edge" is already running');

    const status = await run.ready();
    expect(status.nodes.map(({ id }) => id)).toEqual(['edge', 'cloud']);
    expect(status.nodes[0].pid).toBe(edge.pid);
    const sealKey = readFileSync(join(run.dataDir, 'keys/seal.key'), 'utf8').trim();
    const visible = [
      ...[run, edge, wrongPassword, stranger].flatMap(({ stdout, stderr }) => [stdout, stderr]),
      JSON.stringify(status),
      await (await fetch(`${run.httpUrl}/metrics`)).text(),
      readFileSync(join(run.dataDir, 'smooth/run.json'), 'utf8'),
      ...status.nodes.map(({ pid }) => readFileSync(`/proc/${pid}/cmdline`, 'utf8')),
      ...wire.messages.flatMap(({ payload }) => [payload.toString(), payload.toString('hex')]),
    ].join('\n');
    for (const secret of [PASSWORD, cluster.key, sealKey]) expect(visible.includes(secret)).toBe(false);
  });

  test('a missing native package and another version are named before anything is deployed', async () => {
    const folder = tempDir();
    const native = join(folder, 'node_modules/serial-probe');
    mkdirSync(native, { recursive: true });
    writeFileSync(join(native, 'package.json'), '{ "name": "serial-probe", "gypfile": true }');
    writeFileSync(join(native, 'index.js'), '');
    const file = join(folder, 'probe.ts');
    writeFileSync(file, `import 'serial-probe'; export { default } from '${ROOT}/topologies/smooth.ts';`);
    const cluster = new Cluster(['--broker', (await startMosquitto()).url]);
    const withOnly = (id) => [{ id, remote: true, tags: ['edge', 'cloud'] }];
    const runs = [cluster.run(file, withOnly('bare')), cluster.run('stats', withOnly('old'))];
    await Promise.all(runs.map((run) => run.until(() => true)));
    // From here on, only the coordinator has the package.
    rmSync(native, { recursive: true });
    cluster.node('bare');
    cluster.node('old', [], asVersion('0.0.1'));

    expect(await Promise.all(runs.map(({ exited }) => exited))).toEqual([1, 1]);
    expect(runs[0].stderr).toContain('freshet: node bare: the package "serial-probe" is not installed here');
    expect(runs[1].stderr).toContain('freshet: node old runs Freshet 0.0.1, and the coordinator runs');
    for (const { stderr } of runs) expect(stderr).not.toContain('deploying');
  });

  test('a second coordinator is turned away, and one on the same checkpoints fences the first', async () => {
    const brokers = await Promise.all([startMosquitto(), startMosquitto()]);
    const [here, elsewhere] = brokers.map(({ url }) => new Cluster(['--broker', url]));
    const nodes = [{ id: 'edge', tags: ['cloud'] }];
    const checkpoints = ['--checkpoints', tempDir()];
    const first = here.run('smooth', nodes, checkpoints);
    await first.ready();

    const second = here.run('smooth', nodes, checkpoints);
    expect(await fatalLine(second)).toContain('another coordinator is running "smooth"');
    await first.ready();

    // A coordinator on another broker cannot hear the first, and takes it for dead.
    await elsewhere.run('smooth', nodes, checkpoints).ready();
    await (await outsideClient(brokers[0].url)).publish('sensors/a', { level: 1 });
    expect(await first.exited).toBe(1);
    expect(first.stderr).toContain('another coordinator has taken over this topology');
  });
});

test('`freshet key` makes a private key once, and a node asks for one', async () => {
  const dataDir = ['--data-dir', tempDir()];
  const path = join(dataDir[1], 'keys/cluster.key');
  const env = { FRESHET_KEY: '' };
  const keyless = await freshet(['node', '--broker', `mqtt://127.0.0.1:${await freePort()}`, ...dataDir], {
    env,
  });
  expect(keyless).toMatchObject({ code: 1, stderr: expect.stringContaining('make one with `freshet key`') });

  const made = await freshet(['key', ...dataDir]);
  const key = readFileSync(path, 'utf8');
  expect(key).toMatch(/^[0-9a-f]{64}\n$/);
  expect(made.stdout).not.toContain(key.trim());
  expect(statSync(path).mode & 0o777).toBe(0o600);
  await freshet(['key', ...dataDir]);
  expect(readFileSync(path, 'utf8')).toBe(key);
});
