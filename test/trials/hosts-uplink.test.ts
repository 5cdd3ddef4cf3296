// The gateways example, on an uplink that fails. The waits here are the faults, and no time is asserted.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { FLAWLESS } from '../../bench/support/numbered.js';
import { lacks, until } from '../support/basics.js';
import { numbered } from '../support/hosts-fleet.js';
import { runOn, startDeployedBroker, startLocalBroker } from '../support/hosts-site.js';
import { addHosts, lacksNamespaces } from '../support/hosts.js';
import { outsideClient } from '../support/mqtt-client.js';

/** More than the poor link carries before it first drops. */
const BACKLOG = 6_000;

async function startSite({ roundTripMs }) {
  const [server, gateway] = addHosts(2);
  const [{ cluster, ca, urlFor }, inputUrl] = await Promise.all([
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
  const run = await runOn(server, cluster, 'examples/gateways/topology.ts', [{ id: 'server' }]);
  await run.until(({ ready, logs }) => ready && logs.length > 0);

  const client = await numbered(urlFor('reader'), { inputUrl, ca, results: 'freshet/gateways/out/smoothed' });
  const siren = await outsideClient(inputUrl, ['site/siren']);
  return { gateway, node, startNode, run, client, siren };
}

describe.skipIf(lacksNamespaces() || lacks('mosquitto'))("a gateway's uplink", () => {
  test('is cut for 60 s, and its node restarts meanwhile', async () => {
    const { gateway, node, startNode, run, client, siren } = await startSite({ roundTripMs: 0 });
    const moreAlerts = () => siren.received(siren.messages.length + 20);
    client.start({ rate: 50 });
    await client.more(100);

    gateway.cut();
    const sentBeforeCut = client.sent;
    const outage = sleep(60_000);
    await run.until(({ nodes }) => nodes.some(({ state }) => state === 'down'));
    await moreAlerts();
    await node.kill();
    startNode();
    await sleep(10_000);
    await moreAlerts();
    await outage;
    expect(client.answered).toBeLessThanOrEqual(sentBeforeCut);

    gateway.mend();
    await client.more(100);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('has 300 ms of round trip and 256 kbit/s, and drops for 20 s each minute', async () => {
    const { gateway, client } = await startSite({ roundTripMs: 300 });
    gateway.throttle('256kbit');
    gateway.cut();
    await client.send(BACKLOG, { rate: 2_000 });
    const backlog = () => client.sent - client.answered;
    client.start({ rate: 20 });

    // It starts halfway through an up time. A slow machine gains less, and a link that gains nothing fails.
    for (let minute = 0; ; minute++) {
      gateway.mend();
      await until(() => backlog() < 100, minute === 0 ? 20_000 : 40_000).catch(() => {});
      if (minute === 6 || (minute > 0 && backlog() < BACKLOG)) break;
      gateway.cut();
      await sleep(20_000);
    }
    expect(backlog()).toBeLessThan(BACKLOG);
    expect(await client.finish()).toEqual(FLAWLESS);
  });
});
