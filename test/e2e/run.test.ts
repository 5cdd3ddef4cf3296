import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { freePort, tempDir, tempFile, until } from '../support/basics.js';
import { jsonLines } from '../support/cli.js';
import { outsideClient } from '../support/mqtt-client.js';
import { spawnRun, startRun } from '../support/run.js';

const SMOOTHED = 'freshet/smooth/out/smoothed';

/** A process that nobody has reaped yet still takes signals, so on Linux its state is read too. */
function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z ');
  } catch {
    return false;
  }
}

test('--simulate shows the plan, results and latency, and Ctrl-C drains and leaves nothing behind', async () => {
  const report = join(tempDir(), 'out', 'report.json');
  const run = await startRun('topologies/stats.ts', ['--simulate', '--no-replan', '--report', report]);
  await until(() => /latency p50 [\d.]+ {2}p99/.test(run.stdout) && /distinct +\{"time"/.test(run.stdout));
  expect(run.stdout).toMatch(/sensors#0 +edge \(pid \d+\) +fromMqtt/);
  expect(run.stdout).toMatch(/plot#0 +cloud/);
  expect(run.stdout).toContain('The input is simulated');

  expect(await run.stop()).toBe(0);
  const { ready, nodes, tasks, plan, latency, sinks } = JSON.parse(readFileSync(report, 'utf8'));
  const byId = Object.fromEntries(tasks.map((task) => [task.id, task]));
  expect(ready).toBe(true);
  expect(plan.algorithm).toBe('dagstar');
  expect(byId['parse#0'].received).toBe(byId['sensors#0'].received);
  expect(latency.count).toBe(sinks.reduce((sum, sink) => sum + sink.latency.count, 0));
  expect(latency.p50).toBeLessThanOrEqual(latency.max);
  expect(run.stdout).toContain('End-to-end latency');
  expect(nodes.filter(({ pid }) => pid && isAlive(pid))).toEqual([]);
  expect(existsSync(join(run.dataDir, 'stats'))).toBe(false);
});

test('kill -9 of the run ends its nodes too', async () => {
  const run = await startRun('smooth');
  const { nodes } = await run.status();
  const started = { state: 'up', pid: expect.any(Number) };
  expect(nodes).toMatchObject([started, { id: 'fog', state: 'up', pid: null }, started]);
  await until(() => run.stdout.includes('no input yet on sensors/#'));
  process.kill(run.pid, 'SIGKILL');
  await until(() => nodes.every(({ pid }) => !pid || !isAlive(pid)));
});

test('--json prints JSON alone, and --duration ends the run', async () => {
  const run = spawnRun('smooth', ['--nodes', '1', '--json', '--duration', '0']);
  expect(await run.exited).toBe(0);
  expect(jsonLines(run.stdout).at(-1)).toMatchObject({
    topology: 'smooth',
    nodes: [{ pid: run.pid }],
    latency: { count: 0, p50: null, p99: null, max: null },
  });
});

test('bad payloads are counted and published with their reasons, and the stream goes on', async () => {
  const run = await startRun('smooth', ['--nodes', '1', '--topic', 'plant/+']);
  const client = await outsideClient(run.brokerUrl, ['freshet/smooth/#']);
  const bad = ['{"temperature": 2', `${'['.repeat(5_000)}${']'.repeat(5_000)}`, 'x'.repeat(9 * 2 ** 20)];
  await client.publish('sensors/ignored', { temperature: 1 });
  for (const payload of bad) await client.publish('plant/a', payload);
  await client.publish('plant/a', { temperature: 21 });

  await client.received(1, SMOOTHED);
  await client.received(bad.length, 'freshet/smooth/rejected');
  const rejections = client.json('freshet/smooth/rejected');
  expect(client.json(SMOOTHED)).toMatchObject([{ sensor: 'plant/a', name: 'temperature' }]);
  expect(rejections.map(({ topic, payload }) => [topic, atob(payload)])).toEqual(
    bad.map((payload) => ['plant/a', payload.slice(0, 1_024)]),
  );
  expect(new Set(rejections.map(({ reason }) => reason)).size).toBe(bad.length);
  await run.until(({ tasks }) => tasks.reduce((sum, { failed }) => sum + failed, 0) === bad.length);
});

test('latency includes the time in an asynchronous step', async () => {
  const file = tempFile(
    'slow.ts',
    `import { defineOperator, topology } from 'freshet';
     import { fromMqtt, toMqtt } from 'freshet/operators';
     const wait = (ctx) => ctx.async(() => new Promise((resolve) => setTimeout(resolve, 200, 1)));
     export default topology('slow', (t) => {
       t.source('in', fromMqtt('sensors/#'), { on: 'edge' })
         .pipe('wait', defineOperator('wait', { implementations: { wait }, effects: true }), { on: 'fog' })
         .sink('out', toMqtt(), { on: 'cloud' });
     });`,
  );
  const run = await startRun(file);
  await (await outsideClient(run.brokerUrl)).publish('sensors/a', '1');
  const { latency } = await run.until((status) => status.latency.count === 1);
  // A timer never fires much before its time, however slow the machine.
  expect(latency.max).toBeGreaterThan(150);
});

test('a port that was asked for and is taken gets one line', async () => {
  const occupant = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void occupant.close());
  await once(occupant, 'listening');
  const { port } = occupant.address();
  for (const flag of ['--port', '--http']) {
    const run = spawnRun('smooth', [flag, String(port)]);
    expect(await run.exited).toBe(1);
    expect(run.stderr).toMatch(new RegExp(`^freshet: port ${port} is taken[^\\n]*\\n$`));
  }
});

test('a broker that is out of reach gets one line, however many processes notice', async () => {
  const run = spawnRun('smooth', ['--broker', `mqtt://127.0.0.1:${await freePort()}`]);
  await until(() => run.stderr.includes('cannot reach the broker'));
  expect(await run.stop()).toBe(0);
  expect(new Set(run.stderr.trim().split('\n')).size).toBe(1);
});

test.each([
  ['an unknown tag', `s.sink('out', toMqtt(), { on: 'moon' })`, /step "out": no node has the tag "moon"/],
  ['a duplicate name', `s.sink('in', toMqtt())`, /step "in": two steps have this name/],
  ['a bad option', `s.sink('out', toMqtt({ retain: 7 }))`, /step "out": bad option of toMqtt: retain/],
  ['a syntax error', `s.sink('out', toMqtt()`, /wrong\.ts:3:\d+: Expected/],
])('%s is refused before anything starts', async (_, rest, message) => {
  const file = tempFile(
    'wrong.ts',
    `import { topology } from 'freshet';
     import { fromMqtt, toMqtt } from 'freshet/operators';
     export default topology('wrong', (t) => { const s = t.source('in', fromMqtt('a')); ${rest}; });`,
  );
  const run = spawnRun(file);
  expect(await run.exited).toBe(1);
  expect(run.stderr).toMatch(message);
  expect(run.stderr.trim()).not.toContain('\n');
  expect(existsSync(join(run.dataDir, 'wrong'))).toBe(false);
});
