// `freshet run`, when a topology's code or the run's surroundings misbehave.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { tempDir, tempFile, until } from '../support/basics.js';
import { CLI, freshet, jsonLines } from '../support/cli.js';
import { outsideClient } from '../support/mqtt-client.js';
import { spawnRun, startRun } from '../support/run.js';

const ONE_NODE = ['--nodes', '1'];
const REFUSING = `() => throwError(() => new Error('no licence'))`;

const sourceWith = (pipe) => `
  import { defineOperator, topology } from 'freshet';
  import { fromMqtt, toMqtt } from 'freshet/operators';
  import { tap, throwError } from 'rxjs';
  console.log('loading');
  export default topology('own', (t) => {
    t.source('in', fromMqtt('doors/#'))
      .pipe('step', defineOperator('step', { implementations: { only: () => ${pipe} } }))
      .sink('out', toMqtt());
  });`;

test("a topology's stray rejection is a warning, and what it prints stays out of the JSON", async () => {
  const file = tempFile('own.ts', sourceWith(`tap(async () => { throw new Error('fetch failed'); })`));
  const run = await startRun(file, [...ONE_NODE, '--json']);
  const client = await outsideClient(run.brokerUrl);
  for (const payload of ['1', '2']) await client.publish('doors/a', payload);
  await run.until(({ latency }) => latency.count === 2);
  const fed = await freshet(['feed', '-', '--data-dir', run.dataDir], { input: '1\n' });
  expect(fed.stderr).toContain('own reads doors/#, which does not include sensors/feed');

  expect(await run.stop()).toBe(0);
  expect(run.stderr.match(/fetch failed/g)).toHaveLength(1);
  expect(jsonLines(run.stdout).at(-1).logs).toMatchObject([{ id: 'in', backlog: 0 }]);
});

test('a pipe that fails on subscription fails the run', async () => {
  const run = spawnRun(tempFile('own.ts', sourceWith(REFUSING)), ONE_NODE);
  expect(await run.exited).toBe(1);
  expect(run.stderr).toMatch(/freshet: .*step "step": no licence/);
});

test('--watch goes back to the version before when a new one fails to deploy', async () => {
  const file = tempFile('own.ts', sourceWith('tap()'));
  const run = await startRun(file, [...ONE_NODE, '--watch']);
  await until(() => run.stdout.includes('feed FILE --topic doors/demo'));
  writeFileSync(file, sourceWith(REFUSING));
  await until(() => run.stdout.split('Plan for own').length === 3);
  expect(run.stderr).toContain('no licence; going back to the version before');
  expect(await run.stop()).toBe(0);
});

test('a shipped name means run, and a closed output stops it in good order', async () => {
  const dataDir = tempDir();
  const report = join(dataDir, 'report.json');
  const flags = ['--data-dir', dataDir, '--port', '0', '--http', '0', '--report', report];
  const child = spawn(process.execPath, [CLI, 'smooth', ...ONE_NODE, ...flags]);
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdout.destroy();
  child.stderr.destroy();
  expect(await once(child, 'exit')).toEqual([0, null]);
  expect(JSON.parse(readFileSync(report, 'utf8'))).toMatchObject({ topology: 'smooth', ready: true });
});

test('a report that cannot be written is refused at the start', async () => {
  const run = spawnRun('smooth', ['--report', tempDir()]);
  expect(await run.exited).toBe(1);
  expect(run.stderr).toMatch(/^freshet: cannot write --report .*: it is a folder\n$/);
});

test('bench refuses a chart that it could not write, before it starts', async () => {
  const dir = tempDir();
  const { code, stderr } = await freshet(['bench', 'smooth', '--chart', dir, '--data-dir', dir]);
  expect([code, stderr]).toEqual([1, `freshet: cannot write --chart ${dir}: it is a folder\n`]);
});
