import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findServer, sendCommand } from '../../src/server/client.js';
import { bundleTopology } from '../../src/server/topology-file.js';
import { ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { onCleanup } from '../support/cleanup.js';
import { Cluster, remote } from '../support/cluster.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startServe } from '../support/serve.js';

const FIXTURE = JSON.stringify(join(ROOT, 'test/fixtures/faults/unruly.ts'));
const SETTINGS = { selection: 'mmkp', algorithm: 'dagstar', replan: true };

const fileOf = (name, more = '') =>
  tempFile(`${name}.ts`, `import { unruly } from ${FIXTURE}; export default unruly('${name}'); ${more}`);

async function deploy(server, name, more) {
  const { source, bundle } = await bundleTopology(fileOf(name, more));
  await sendCommand(findServer(server.dataDir), 'deploy', { source, bundle, settings: SETTINGS });
}

const disruptionIn = ({ health }) => health.problems.find(({ kind }) => kind === 'disruptive')?.message;
const pidIn = ({ ready, nodes }) => ready && nodes[0].pid;
const countIn = ({ sinks }) => Math.max(...sinks[0].latest);

/** Keeps `steady` busy. The returned function stops that, and resolves to the number of messages. */
function keepSending(client) {
  const sent = [];
  const timer = setInterval(() => sent.push(client.publish('steady/in', 'churn')), 100);
  onCleanup(() => clearInterval(timer));
  return async () => {
    clearInterval(timer);
    return (await Promise.all(sent)).length;
  };
}

test('a topology that crashes, hangs or leaks is named, and disturbs the others once', async () => {
  // A small heap lowers the point at which a leak is looked for.
  const server = await startServe(['--nodes', '1'], { env: { NODE_OPTIONS: '--max-old-space-size=256' } });
  const client = await outsideClient(server.brokerUrl);
  await deploy(server, 'steady');
  const stopSending = keepSending(client);
  const sharedPid = async () => pidIn(await server.until('steady', pidIn));

  const causes = {
    throw: 'on an uncaught error: told to throw',
    exit: 'status 3',
    loop: 'its thread was held',
    block: 'its thread was held',
    heap: 'its memory had grown',
    buffers: 'its memory had grown',
    segfault: 'SIGSEGV',
  };
  for (const [name, cause] of Object.entries(causes)) {
    await deploy(server, name);
    expect(pidIn(await server.until(name, pidIn))).toBe(await sharedPid());
    await client.publish(`${name}/in`, name);
    const message = disruptionIn(await server.until(name, disruptionIn));
    expect(message).toContain(`"${name}" brought down the shared node node1`);
    expect(message).toContain(cause);
    await until(() => server.output.includes(message));
    if (name !== 'segfault')
      await sendCommand(findServer(server.dataDir), 'remove', { name, deleteData: true });
  }

  // The search for the record takes several more crashes, all in the culprit's own process.
  const pid = await sharedPid();
  await client.publish('segfault/in', 'work');
  await server.until('segfault', (status) => status.deadLetters.count === 1 && countIn(status) === 1);
  await deploy(server, 'segfault', 'console.log("fixed");');
  const fixed = await server.until('segfault', pidIn);
  expect([pidIn(fixed), disruptionIn(fixed), await sharedPid()]).toEqual([pid, undefined, pid]);

  await client.publish('steady/in', 'print');
  const total = (await stopSending()) + 1;
  const steady = await server.until('steady', (status) => countIn(status) >= total);
  expect([countIn(steady), steady.deadLetters.count, disruptionIn(steady)]).toEqual([total, 0, undefined]);
  const { stdout: log } = await server.verb('logs', 'steady');
  expect(log).toContain('a line of its own');
  expect(log).not.toMatch(/keeps crashing|fixed/);
  expect(log.match(/node node1 is down: its/g).length).toBeLessThanOrEqual(Object.keys(causes).length);
});

test("a shared remote node names the culprit, and spares the other topology's records", async () => {
  const broker = await startMosquitto();
  const cluster = new Cluster(['--broker', broker.url]);
  const dataDir = tempDir();
  let [node, log, isOver] = [undefined, '', false];
  onCleanup(() => (isOver = true));
  void (async () => {
    while (!isOver) {
      node = cluster.node('north', [], { dataDir });
      await node.exited;
      log += node.stderr;
    }
  })();
  const steady = cluster.run(fileOf('steady'), remote('north'));
  await steady.ready();
  const guilty = cluster.run(fileOf('guilty'), remote('north'));
  await guilty.ready();
  const client = await outsideClient(broker.url);
  const stopSending = keepSending(client);

  await client.publish('guilty/in', 'segfault');
  const status = await guilty.until(({ deadLetters }) => deadLetters.count === 1);
  expect(disruptionIn(status)).toContain('while it ran the code of "guilty"');
  expect(log).toContain('while it ran the code of "guilty"');
  const total = await stopSending();
  const { deadLetters } = await steady.until((status) => countIn(status) >= total);
  expect(deadLetters.count).toBe(0);
  expect(steady.stderr).not.toContain('keeps crashing');
  isOver = true;
});
