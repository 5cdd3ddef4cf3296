// Clusters whose machines are network namespaces, each with its own data directory.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { DISCOVERY_ADDRESS } from '../../src/protocol/membership.js';
import { lacks, ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { jsonLines } from '../support/cli.js';
import { clockAhead } from '../support/clocks.js';
import { Cluster, remote } from '../support/cluster.js';
import { startDeployedBroker } from '../support/host-brokers.js';
import { addHosts, lacksNamespaces } from '../support/hosts.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startNatsCluster } from '../support/nats-server.js';
import { FLAWLESS, NumberedClient } from '../support/numbered.js';
import { startSeaweedfs } from '../support/seaweedfs.js';
import { OWN_KALMAN, smoothTo } from '../support/smooth-testbed.js';

const results = 'freshet/stats/out/own';
/** How far a process lets its precise clock stray from its wall clock. */
const STEP_MS = 50;
const noNamespaces = lacksNamespaces();

/** The shipped `stats`, and a branch with a user's operator on a node tagged `worker`, whose results also go to `copy`. */
function statsWithOwnOperator(copy = join(tempDir(), 'own.jsonl')) {
  const branch = `const own = readings.pipe('own-kalman', ownKalman, { on: 'worker' });
    own.sink('own', toMqtt(), { on: 'cloud' });
    own.sink('copy', toJsonLines({ path: '${copy}' }), { on: 'cloud' });`;
  const source = readFileSync(join(ROOT, 'topologies/stats.ts'), 'utf8')
    .replace("'./support/", `'${ROOT}/topologies/support/`)
    .replace('  toMqtt,', '$& toJsonLines,')
    .replace('const averages =', `${branch}\n$&`);
  return tempFile('stats.ts', OWN_KALMAN + source);
}

const taskOf = ({ tasks }, step) => tasks.find(({ operator }) => operator === step);

describe.skipIf(noNamespaces || lacks('mosquitto'))('on Mosquitto with TLS and ACLs', () => {
  test("stats runs across hosts that lack its file, and a lost worker's state moves", async () => {
    const [server, gateway, ...spares] = addHosts(4);
    const { cluster, ca, urlFor } = await startDeployedBroker(server);
    const file = statsWithOwnOperator();
    const run = await server.run(cluster, file, [{ id: 'cloud' }, ...remote('edge', 'w0', 'w1')]);
    await run.until(() => true);
    rmSync(file);
    cluster.node('edge', [], gateway);
    const flags = ['--tags', 'worker', '--timeout-ms', '2500'];
    const workers = spares.map((host, index) => cluster.node(`w${index}`, flags, host));
    await run.ready();

    const reader = await outsideClient(urlFor('reader'), ['freshet/#'], { ca });
    const client = await NumberedClient.connect(urlFor('reader'), {
      inputUrl: urlFor('sensor'),
      results,
      ca,
    });
    client.start({ rate: 100 });
    await client.more(200);
    const topics = () => new Set(reader.messages.map(({ topic }) => topic));
    await until(() => topics().has('freshet/stats/out/archive'));
    const outputs = ['archive', 'average', 'distinct', 'forecast', 'own'];
    await until(() => topics().size >= outputs.length);
    expect([...topics()].sort()).toEqual(outputs.map((name) => `freshet/stats/out/${name}`));

    const lost = Number(taskOf(await run.ready(), 'own-kalman').node.slice(1));
    spares[lost].cut();
    await workers[lost].kill();
    await run.until((status) => taskOf(status, 'own-kalman').node === `w${1 - lost}`);
    await client.more(200);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test.skipIf(lacks('faketime'))('latency is right with a clock 5 s ahead', async () => {
    const [server, gateway] = addHosts(2);
    const { cluster, ca, urlFor } = await startDeployedBroker(server);
    const run = await server.run(cluster, 'smooth', [{ id: 'edge' }, ...remote('cloud')]);
    cluster.node('cloud', [], { ...gateway, env: clockAhead(5) });
    await run.ready();
    const client = await NumberedClient.connect(urlFor('reader'), { inputUrl: urlFor('sensor'), ca });
    await client.send(200, { rate: 100 });
    expect(await client.finish()).toEqual(FLAWLESS);

    const { nodes, latency } = await run.until((status) => status.latency.count >= 200);
    const { offset, uncertainty } = nodes.find(({ id }) => id === 'cloud').clock;
    expect(Math.abs(offset + 5_000)).toBeLessThanOrEqual(uncertainty + STEP_MS);
    // What the client saw includes all that the sink measured, however slow the machine was.
    const longestSeen = Math.max(...client.arrivals.map(({ latencyMs }) => latencyMs));
    expect(latency.p50).toBeLessThan(longestSeen + 2_500);
  });
});

test.skipIf(noNamespaces || lacks('nats-server'))(
  'on three NATS servers, killing one loses nothing',
  async () => {
    const hosts = addHosts(3);
    const servers = await startNatsCluster(hosts);
    // The first server is the one to die. All but `edge` start on it.
    const urls = hosts.map(({ address }) => `mqtt://${address}:1883`);
    const cluster = new Cluster(['--broker', urls.join()]);
    const copy = join(tempDir(), 'own.jsonl');
    const run = await hosts[0].run(cluster, statsWithOwnOperator(copy), [
      { id: 'cloud' },
      ...remote('edge', 'worker'),
    ]);
    cluster.node('edge', ['--broker', urls.toReversed().join()], hosts[1]);
    cluster.node('worker', [], hosts[2]);
    await run.ready();

    const client = await NumberedClient.connect(`mqtt://127.0.0.1:${await hosts[2].expose(1883)}`, {
      results,
    });
    client.start({ rate: 10 });
    await client.more(20);
    await servers[0].stop('SIGKILL');
    const before = await run.status();
    const accepted = taskOf(before, 'sensors').received + 50;
    await run.until((status) => taskOf(status, 'own').sent >= accepted, 240_000);
    // A checkpoint needs every sink's acknowledgements, so none of them is stuck.
    await run.until(({ regions }) => regions[0].checkpoint > before.regions[0].checkpoint + 10, 240_000);

    // Around an election NATS may drop, repeat and reorder its clients' messages, so the results are read from a file.
    const written = () =>
      new Map(jsonLines(readFileSync(copy, 'utf8').replace(/.*$/, '')).map((result) => [result.id, result]));
    await until(() => written().size >= accepted);
    // An id holds its reading's place in the log.
    const places = [...written().keys()].map((id) => Number(id.split('-')[1]));
    expect(places).toEqual(places.map((_, index) => places[0] + index));
    const counts = new Map();
    for (const { sensor, count } of written().values()) {
      expect(count).toBe((counts.get(sensor) ?? 0) + 1);
      counts.set(sensor, count);
    }
  },
);

test.skipIf(lacks('mosquitto', 'weed'))(
  'a coordinator resumes elsewhere from checkpoints in S3',
  async () => {
    const [store, { url }] = await Promise.all([startSeaweedfs(), startMosquitto()]);
    const cluster = new Cluster(['--broker', url]);
    const report = join(tempDir(), 'report.json');
    const runElsewhere = () =>
      cluster.run(
        'smooth',
        [...remote('edge'), { id: 'cloud' }],
        ['--checkpoints', store.url, '--report', report],
        {
          env: store.env,
          dataDir: tempDir(),
        },
      );
    cluster.node('edge');
    const first = runElsewhere();
    await first.ready();
    const client = await NumberedClient.connect(url);
    client.start({ rate: 100 });
    await client.more(100);
    const { checkpoint } = (await first.status()).regions[0];
    await first.until(({ regions }) => regions[0].checkpoint >= checkpoint + 2);
    await first.kill();
    rmSync(first.dataDir, { recursive: true });

    const second = runElsewhere();
    await second.ready();
    await client.more(100);
    expect(await client.finish()).toEqual(FLAWLESS);
    // It did not start over: the first hundred were checkpointed, and are not parsed again.
    expect(await second.stop()).toBe(0);
    const parsed = taskOf(JSON.parse(readFileSync(report, 'utf8')), 'parse').received;
    expect(parsed).toBeLessThanOrEqual(client.sent - 100);
  },
);

test.skipIf(lacks('mosquitto'))(
  'a topology that is withdrawn stops, and carries on when it returns',
  async () => {
    const { url } = await startMosquitto();
    const cluster = new Cluster(['--broker', url]);
    const client = await NumberedClient.connect(url);
    const [server, edge] = [{ dataDir: tempDir() }, { dataDir: tempDir() }];
    const node = cluster.node('edge', [], edge);
    const leaving = cluster.run(smoothTo('edge'), remote('edge'), ['--withdraw'], server);
    await leaving.ready();
    await client.send(50);
    expect(await client.finish()).toEqual(FLAWLESS);
    expect(await leaving.stop()).toBe(0);
    expect(leaving.stderr).toContain('withdrawn from node edge');

    // An idle node announces itself ever more slowly, so a node that still had the topology would have time to give results.
    const lobby = await outsideClient(url, [`freshet/_/${DISCOVERY_ADDRESS}`]);
    const announcements = (count) => lobby.received(lobby.messages.length + count);
    await client.send(50);
    await announcements(2);
    expect(await node.stop()).toBe(0);
    const rebooted = cluster.node('edge', [], edge);
    await until(() => rebooted.stderr.includes('is joining'));
    await announcements(6);
    expect(client.answered).toBe(50);

    await cluster.run(smoothTo('edge'), remote('edge'), [], server).ready();
    expect(await client.finish()).toEqual(FLAWLESS);
    expect(rebooted.stderr).not.toContain('resuming');
  },
);
