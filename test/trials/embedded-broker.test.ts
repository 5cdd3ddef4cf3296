import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { freePort, tempDir, until } from '../support/basics.js';
import { outsideClient } from '../support/mqtt-client.js';
import { FLAWLESS, NumberedClient } from '../support/numbered.js';
import { startRun } from '../support/run.js';
import { smallDisk } from '../support/small-disk.js';

/** `smooth` on its own broker, at a port and in a data directory that its restarts share. */
async function embeddedTestbed(args = [], dataDir = tempDir()) {
  const port = await freePort();
  const start = (...more) => startRun('smooth', ['--port', String(port), ...args, ...more], { dataDir });
  const run = await start();
  const url = run.brokerUrl;
  const client = await NumberedClient.connect(url);
  return { run, url, client, start, dataDir };
}

test('Ctrl-C under load loses nothing, and counts nothing twice', async () => {
  const { run, client, start } = await embeddedTestbed();
  client.start({ rate: 1_000 });
  await client.more(1_000);
  expect(await run.stop()).toBe(0);
  const stopped = client.stop();
  await start();
  await stopped;
  expect(await client.finish()).toEqual(FLAWLESS);
});

test('kill -9 of everything at full speed loses nothing that was acknowledged', async () => {
  const { run, url, client, start } = await embeddedTestbed();
  await client.close();
  const results = await outsideClient(url, 'freshet/smooth/out/#', { clientId: 'results', clean: false });
  const sensor = await outsideClient(url, [], { reconnectPeriod: 0 });
  sensor.client.on('error', () => {});
  const acknowledged = [];
  let sent = 0;
  async function keepSending() {
    while (sent < 50_000) {
      const t = 1e9 + sent++;
      await sensor.publish('sensors/a', [{ n: 'level', t, v: 1 }]);
      acknowledged.push(t * 1_000);
    }
  }
  for (let inFlight = 0; inFlight < 500; inFlight++) keepSending().catch(() => {});
  await until(() => acknowledged.length > 5_000);
  await run.killWithNodes();

  await start();
  await (await outsideClient(url)).publish('sensors/a', [{ n: 'level', t: 2e9, v: 1 }]);
  await until(() => results.messages.at(-1)?.payload.includes('"time":2000000000000'));
  const idsByTime = new Map();
  for (const { time, id } of results.json()) idsByTime.set(time, (idsByTime.get(time) ?? new Set()).add(id));
  expect(acknowledged.filter((time) => !idsByTime.has(time))).toEqual([]);
  expect([...idsByTime.values()].filter(({ size }) => size > 1)).toEqual([]);
});

test('a full disk holds publishers back, also across a stop', async (context) => {
  const { run, client, start, dataDir } = await embeddedTestbed(['--nodes', '1'], smallDisk(context));
  await client.send(100);
  expect(await client.finish()).toEqual(FLAWLESS);
  const ballast = join(dataDir, 'ballast');
  expect(() => writeFileSync(ballast, Buffer.alloc(2 ** 22))).toThrow(/ENOSPC/);

  let allAcknowledged = false;
  const sent = client.send(1_000, { rate: 5_000 }).then(() => (allAcknowledged = true));
  await until(() => client.sent === 1_100 && /publishers wait/.test(run.stderr));
  await run.stop();
  expect(allAcknowledged).toBe(false);
  rmSync(ballast);
  await start();
  await sent;
  expect(await client.finish()).toEqual(FLAWLESS);
});

test('a persistent subscriber that is away over a restart gets its results, and retained messages stay', async () => {
  const { run, url, client, start } = await embeddedTestbed(['--nodes', '1']);
  const session = { clientId: 'away', clean: false };
  const before = await outsideClient(url, 'freshet/smooth/out/#', session);
  await before.publish('config/mode', 'eco', { retain: true });
  await before.client.endAsync();
  await client.send(1_500, { rate: 5_000 });
  expect(await client.finish()).toEqual(FLAWLESS);
  await run.stop();

  await start();
  const after = await outsideClient(url, 'config/#', session);
  expect(await after.received(1, 'config/mode')).toMatchObject([{ retain: true }]);
  expect(new Set(after.json('freshet/smooth/out/smoothed').map(({ time }) => time)).size).toBe(1_500);
});

test('--fresh loses nothing that was acknowledged while the run before it stopped', async () => {
  const { run, client, start } = await embeddedTestbed(['--nodes', '1']);
  client.start({ rate: 1_000 });
  await client.more(300);
  await run.stop();
  const stopped = client.stop();
  await start('--fresh');
  await stopped;
  // Values and ids may differ, since the filter and the log have started again.
  expect((await client.finish()).missing).toBe(0);
});
