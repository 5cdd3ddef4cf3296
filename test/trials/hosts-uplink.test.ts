// The gateways example, on an uplink that fails. The sleeps here are the faults themselves.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { lacks, until } from '../support/basics.js';
import { startDeployedBroker, startLocalBroker } from '../support/host-brokers.js';
import { addHosts, lacksNamespaces } from '../support/hosts.js';
import { KEEPALIVE_EXPIRED } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { FLAWLESS, NumberedClient } from '../support/numbered.js';

/** More than the poor link carries before it first drops. */
const BACKLOG = 6_000;

async function startGateway({ roundTripMs }) {
  const [server, gateway] = addHosts(2);
  const [{ broker, cluster, ca, urlFor }, inputUrl] = await Promise.all([
    startDeployedBroker(server),
    startLocalBroker(gateway),
  ]);
  await server.relay(
    { host: server.address, port: 8884 },
    { host: '127.0.0.1', port: 8883 },
    roundTripMs / 2,
  );
  const flags = ['--tags', 'gateway', '--broker', `mqtts://${server.address}:8884`];
  const startNode = () => cluster.node('north', flags, gateway);
  const node = startNode();
  const run = await server.run(cluster, 'examples/gateways/topology.ts', [{ id: 'server' }]);
  await run.until(({ ready, logs }) => ready && logs.length > 0);

  const client = await NumberedClient.connect(urlFor('reader'), {
    inputUrl,
    ca,
    results: 'freshet/gateways/out/smoothed',
  });
  const siren = await outsideClient(inputUrl, ['site/siren']);
  return { broker, gateway, node, startNode, run, client, siren };
}

describe.skipIf(lacksNamespaces() || lacks('mosquitto'))("a gateway's uplink", () => {
  test('is cut until both ends give the connection up, and its node restarts meanwhile', async () => {
    const { broker, gateway, node, startNode, run, client, siren } = await startGateway({ roundTripMs: 0 });
    const moreAlerts = () => siren.received(siren.messages.length + 20);
    client.start({ rate: 50 });
    await client.more(100);

    gateway.cut();
    const sentBeforeCut = client.sent;
    await run.until(({ nodes }) => nodes.some(({ state }) => state === 'down'));
    await moreAlerts();
    await node.kill();
    const restarted = startNode();
    await until(() => restarted.stderr.includes('resuming'));
    await until(() => restarted.stderr.includes('cannot reach the broker'));
    await moreAlerts();
    await until(() => KEEPALIVE_EXPIRED.test(broker.log));
    expect(client.answered).toBeLessThanOrEqual(sentBeforeCut);

    gateway.reconnect();
    await client.more(100);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('has 300 ms of round trip and 256 kbit/s, and drops for 20 s each minute', async () => {
    const { gateway, client } = await startGateway({ roundTripMs: 300 });
    gateway.throttle('256kbit');
    gateway.cut();
    await client.send(BACKLOG, { rate: 2_000 });
    const backlog = () => client.sent - client.answered;
    client.start({ rate: 20 });

    // The first minute starts halfway through an up time. A slow machine needs more minutes, but the backlog must shrink.
    for (let minute = 0; ; minute++) {
      gateway.reconnect();
      await until(() => backlog() < 100, minute === 0 ? 20_000 : 40_000).catch(() => {});
      if (minute === 6 || (minute > 0 && backlog() < BACKLOG)) break;
      gateway.cut();
      await sleep(20_000);
    }
    expect(backlog()).toBeLessThan(BACKLOG);
    expect(await client.finish()).toEqual(FLAWLESS);
  });
});
