// Remote nodes and their coordinators, each with its own data directory, on one loopback broker.
import { describe, expect, test } from 'vitest';
import { lacks, tempDir, until } from '../support/basics.js';
import { Cluster, remote } from '../support/cluster.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { FLAWLESS, NumberedClient } from '../support/numbered.js';
import { smoothTo } from '../support/smooth-testbed.js';

const hostsOfRegions = ({ regions }) => regions.map(({ host }) => host);

describe.skipIf(lacks('mosquitto'))('remote nodes', () => {
  test("a step's state follows it into a standalone region, and out again", async () => {
    const { url } = await startMosquitto();
    const cluster = new Cluster(['--broker', url]);
    const client = await NumberedClient.connect(url);
    const server = { dataDir: tempDir() };
    cluster.node('edge');
    cluster.node('cloud');

    async function deploy(sinkNode) {
      const file = smoothTo(sinkNode);
      const run = cluster.run(file, remote('edge', 'cloud'), [], server);
      const status = await run.ready();
      await client.send(50);
      expect(await client.finish()).toEqual(FLAWLESS);
      expect(await run.stop()).toBe(0);
      return hostsOfRegions(status);
    }

    expect(await deploy('cloud')).toEqual(['coordinator']);
    // These wait in the log on edge, which outlives the run.
    await client.send(50);
    expect(await deploy('edge')).toEqual(['edge']);
    // And these need no coordinator.
    await client.send(50);
    expect(await client.finish()).toEqual(FLAWLESS);
    expect(await deploy('cloud')).toEqual(['coordinator']);
  });

  test('a gateway joins unlisted, serves two topologies, and works alone after a reboot', async () => {
    const [central, local] = await Promise.all([startMosquitto(), startMosquitto()]);
    const cluster = new Cluster(['--broker', central.url], { GATEWAY_BROKER: local.url });
    const machine = { dataDir: tempDir() };
    const server = { dataDir: tempDir() };
    const runExample = () => cluster.run('examples/gateways/topology.ts', [{ id: 'server' }], [], server);
    const startGateway = () => cluster.node('north', ['--tags', 'gateway,edge'], machine);
    const results = 'freshet/gateways/out/smoothed';
    const site = await outsideClient(local.url, ['site/siren']);
    const watcher = await outsideClient(central.url, [results]);
    const client = await NumberedClient.connect(central.url, { inputUrl: local.url, results });
    const neighbour = await NumberedClient.connect(central.url);

    const runs = [runExample(), cluster.run(smoothTo('edge'), remote('north'))];
    const gateway = startGateway();
    await runs[0].until(({ ready, logs }) => ready && logs.length === 2);
    await runs[1].ready();
    await Promise.all([client.send(50), neighbour.send(50)]);
    expect(await Promise.all([client.finish(), neighbour.finish()])).toEqual([FLAWLESS, FLAWLESS]);
    await watcher.received(1);
    expect(watcher.json()[0].fields).toEqual({ node: 'north' });

    await Promise.all([...runs, gateway].map((child) => child.kill()));
    await central.stop();
    startGateway();
    await client.send(50);
    await until(() => site.json().some(({ time }) => time >= watcher.json()[0].time + 50_000));

    await central.start();
    await client.subscribe();
    runExample();
    expect(await client.finish()).toEqual(FLAWLESS);
  });
});
