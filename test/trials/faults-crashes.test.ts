import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { LONG_QUEUE } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { acceptedBy, FLAWLESS, LIGHT_LOAD } from '../support/numbered.js';
import { patientCluster, takenIn } from '../support/run.js';
import { smoothTestbed, variant } from '../support/smooth-testbed.js';

const nodeOf = ({ tasks }, task) => tasks.find(({ id }) => id === task).node;
const nodeNamed = ({ nodes }, name) => nodes.find(({ id }) => id === name);

describe.skipIf(lacks('mosquitto'))('at 1,000 readings a second', () => {
  test('kill -9 of each node, and then of everything, leaves no result missing or wrong', async () => {
    const { client, start } = await smoothTestbed({ config: LONG_QUEUE });
    const spread = variant({ on: 'fog' });
    const run = await start(spread);
    client.start();
    for (const node of ['edge', 'fog', 'cloud']) {
      // A checkpoint lies between the kills, so that no reading is taken for their cause.
      const { checkpoint } = (await run.ready()).regions[0];
      await run.until(({ regions }) => regions[0].checkpoint > checkpoint);
      await client.more(1_000);
      const pid = await run.signalNode(node, 'SIGKILL');
      await run.until((status) => status.ready && nodeNamed(status, node).pid !== pid);
    }
    await client.more(1_000);
    await run.killWithNodes();
    await start(spread);
    await client.more(3_000);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('a restart of the broker loses nothing', async () => {
    const { broker, client, start } = await smoothTestbed({ config: ['persistence true', ...LONG_QUEUE] });
    await start();
    for (let restarts = 0; restarts < 2; restarts++) {
      // Only Freshet has messages in flight: a reading that the client sent again would count as a new one.
      await client.send(1_500);
      await broker.restart();
      await client.subscribe();
    }
    await client.send(1_500);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('a broker that is killed and forgets everything costs no accepted reading', async () => {
    const config = ['log_type information', 'log_type subscribe'];
    const { broker, client, start } = await smoothTestbed({ config });
    const run = await start();
    const pace = { accepted: acceptedBy(run) };
    await client.send(1_000, pace);
    await client.finish();
    const thaw = await run.freezeNode('cloud');
    await client.send(2_000, pace);
    await run.until((status) => takenIn(status) === client.sent);

    await broker.restart('SIGKILL');
    await client.subscribe();
    thaw();
    expect(await client.finish()).toEqual(FLAWLESS);

    // Until the source has subscribed again, the broker has nobody to keep a reading for.
    await until(() => broker.log.includes('sensors/#'));
    await client.send(1_000, pace);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('moving a stateful task changes no value, and repeats none', async () => {
    const { client, start } = await smoothTestbed({ config: LONG_QUEUE });
    const placement = tempFile('placement.json', { kalman: 'edge' });
    const run = await start({}, '--placement', placement, ...patientCluster());
    client.start();
    for (const node of ['fog', 'cloud', 'edge']) {
      await client.more(1_000);
      writeFileSync(placement, JSON.stringify({ kalman: node }));
      await run.until((status) => status.ready && nodeOf(status, 'kalman#0') === node);
    }
    await client.more(1_000);
    expect(await client.finish()).toEqual(FLAWLESS);
    expect(client.repeats).toBe(0);
  });

  test('a node whose event loop was blocked is replaced, and does no harm when it returns', async () => {
    const { client, start } = await smoothTestbed({ config: LONG_QUEUE });
    const blockDir = tempDir();
    const nodes = [
      { id: 'edge', tags: ['edge'] },
      { id: 'east', tags: ['cloud'], timeoutMs: 2_500 },
      { id: 'west', tags: ['cloud'], timeoutMs: 2_500 },
    ];
    const cluster = tempFile('cluster.json', { nodes });
    const run = await start(variant({ on: 'cloud', blockDir }), '--cluster', cluster, '--no-replan');
    client.start();
    await client.more(1_000);

    const before = await run.ready();
    const blocked = nodeNamed(before, nodeOf(before, 'traps#0'));
    const block = join(blockDir, String(blocked.pid));
    writeFileSync(block, '');
    onTestFinished(() => rmSync(block, { force: true }));
    await run.until(
      ({ tasks, regions }) =>
        regions[0].state === 'running' && tasks.every(({ node }) => node && node !== blocked.id),
    );
    await client.more(1_000);

    rmSync(block);
    await run.until((status) => status.ready && nodeNamed(status, blocked.id).state === 'up');
    await client.more(2_000);
    expect(await client.finish()).toEqual(FLAWLESS);
  });
});

describe.skipIf(lacks('mosquitto'))('under a light load', () => {
  test('a sink that kills its node as it opens has no record blamed', async () => {
    const deadly = tempFile('deadly', '');
    const file = tempFile(
      'opening.ts',
      `import { existsSync } from 'node:fs';
      import { defineSink, topology } from 'freshet';
      import { fromMqtt } from 'freshet/operators';
      function open() {
        if (existsSync(${JSON.stringify(deadly)})) process.kill(process.pid, 'SIGKILL');
        return { write: async () => {} };
      }
      export default topology('opening', (t) =>
        t.source('in', fromMqtt('in'), { on: 'edge' }).sink('out', defineSink('out', { open }), { on: 'cloud' }));`,
    );
    const { broker, spawn } = await smoothTestbed();
    await (await outsideClient(broker.url)).publish('in', 'sound', { retain: true });
    const run = spawn({ file }, '--nodes', '2');
    // A deadly record would be rejected after six.
    await until(() => run.stderr.split('ended with SIGKILL').length > 8);
    rmSync(deadly);
    expect((await run.until(({ sinks }) => sinks[0].latency.count > 0)).rejected).toEqual([]);
  });

  test('one process takes over from three that were killed, with no result missing or wrong', async () => {
    const { client, start } = await smoothTestbed({ config: LONG_QUEUE });
    const run = await start();
    client.start(LIGHT_LOAD);
    await run.until(({ regions }) => regions[0].checkpoint > 0);

    const pid = await run.signalNode('edge', 'SIGKILL');
    await run.until(({ ready, nodes }) => ready && nodes.every((node) => node.pid !== pid));
    await client.more(50);
    expect(run.stderr).toContain('node edge is down');

    await run.killWithNodes();
    await start({}, '--nodes', '1');
    await client.more(50);
    expect(await client.finish()).toEqual(FLAWLESS);
  });
});
