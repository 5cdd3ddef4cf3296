import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempDir, until } from '../support/basics.js';
import { outsideClient } from '../support/mqtt-client.js';
import { spawnRun, startRun } from '../support/run.js';

const MOODS = 'test/fixtures/faults/moods.ts';

test('a stalled sink and a step that rejects a burst make a run fail, until each has recovered', async () => {
  const down = join(tempDir(), 'down');
  writeFileSync(down, '');
  const run = await startRun(MOODS, ['--nodes', '1'], { env: { SINK_DOWN: down } });
  const client = await outsideClient(run.brokerUrl);
  const healthz = () => fetch(`${run.httpUrl}/healthz`);
  expect((await run.status()).health).toEqual({ state: 'ok', problems: [] });

  await Promise.all(['work', ...Array(100).fill('throw')].map((order) => client.publish('orders', order)));
  const { health, sinks } = await run.until((status) => status.health.problems.length === 2);
  expect(health.state).toBe('failing');
  expect(sinks.map((sink) => `${sink.id} ${sink.health.state}`)).toEqual(['out ok', 'store failing']);
  const answer = await healthz();
  expect(answer.status).toBe(503);
  const cause = await answer.text();
  expect(cause).toContain('store has results waiting and delivers none: the store is down');
  expect(cause).toContain('obey rejects nearly all of its input: told to throw');
  expect(await (await fetch(`${run.httpUrl}/metrics`)).text()).toMatch(/^freshet_health\{.*\} 2$/m);

  rmSync(down);
  await client.publish('orders', 'work');
  const { events } = await run.until((status) => status.health.state === 'ok');
  const changes = events
    .filter(({ kind }) => kind === 'health')
    .map(({ message }) => message.split(' ', 2).join(' '));
  expect(changes.sort()).toEqual(['failing: obey', 'failing: store', 'resolved: obey', 'resolved: store']);
  expect(run.stderr).toContain('error: failing: store has results waiting');
  expect((await healthz()).status).toBe(200);
});

test('a record that makes a step loop is rejected, and a node in a loop ends with its run', async () => {
  const dataDir = tempDir();
  const first = await startRun(MOODS, ['--nodes', '2'], { dataDir });
  const sender = await outsideClient(first.brokerUrl);
  await Promise.all(['before', 'loop', 'after'].map((order) => sender.publish('orders', order)));
  await until(() => first.stderr.includes('looping'));
  // `kill` resolves only when the nodes have ended too.
  await first.kill();

  const run = spawnRun(MOODS, ['--nodes', '2'], { dataDir });
  const delivered = ({ sinks }) => sinks[1].latest.map(({ order }) => order);
  const { rejected } = await run.until(
    (status) => status.rejected.length > 0 && delivered(status).includes('after'),
    280_000,
  );
  expect(rejected.map(({ payload }) => atob(payload))).toEqual(['loop']);
  await run.until(({ ready, health }) => ready && health.state === 'ok');
});
