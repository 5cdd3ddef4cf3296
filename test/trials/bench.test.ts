// `freshet bench` with real processes. The figures depend on the machine, so only their bounds are checked.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { lacks, tempDir, tempFile, until } from '../support/basics.js';
import { freshet, jsonLines, spawnVerb } from '../support/cli.js';
import { Cluster, remote } from '../support/cluster.js';
import { startMosquitto } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';

const TOPOLOGY = 'test/fixtures/bench/topology.ts';
const filesIn = (folder) => readdirSync(folder, { recursive: true }).sort();

it('names a step that waits, on samples, and reaches no sink', async () => {
  const [dataDir, chart] = [tempDir(), join(tempDir(), 'curve.svg')];
  const samples = tempFile('samples.jsonl', '{"time":"2020-01-01T00:00:00Z","temperature":4}\n');
  const flags = ['--samples', samples, '--topic', 'sensors/a', '--chart', chart, '--data-dir', dataDir];
  const { code, stdout, stderr } = await freshet(
    ['bench', TOPOLOGY, '--nodes', '1', '--duration', '20', '--json', ...flags],
    {
      env: { SLOW: 'waits', SLOW_MS: '50' },
    },
  );
  expect(code, stderr).toBe(0);
  const [result, ...more] = jsonLines(stdout);
  expect(more).toEqual([]);
  expect(result.maxRate).toBeLessThan(25);
  if (result.limitedBy) expect(result.bottleneck).toBe('slow');
  for (const { p50, p99 } of result.points) expect([p50 > 45, p99 >= p50]).toEqual([true, true]);
  expect(result.notes.join()).toContain('the writes of database');
  expect(readFileSync(chart, 'utf8')).toContain('Latency of slow');
  expect(filesIn(dataDir)).toEqual([]);
});

it.skipIf(lacks('mosquitto'))('keeps to its own topics, and leaves nothing after Ctrl-C', async () => {
  const broker = await startMosquitto();
  const cluster = new Cluster(['--broker', broker.url]);
  const [dataDir, nodeDir] = [tempDir(), tempDir()];
  const watcher = await outsideClient(broker.url, ['#']);
  await cluster.node('edge', [], { dataDir: nodeDir }).started((output) => output.includes('edge'));

  const flags = ['--broker', broker.url, '--cluster', tempFile('cluster.json', { nodes: remote('edge') })];
  const bench = spawnVerb(['bench', TOPOLOGY, '--data-dir', dataDir, ...flags], {
    env: { FRESHET_KEY: cluster.key },
  });
  await bench.started((output) => output.includes('a second: '));
  expect(filesIn(nodeDir).join()).toContain('freshet-bench');
  expect(await bench.stop()).toBe(1);
  expect(bench.output).toContain('stopped before its end');

  expect(filesIn(dataDir)).toEqual([]);
  await until(() => !filesIn(nodeDir).join().includes('bench'));
  const topics = watcher.messages.map(({ topic }) => topic);
  expect(topics.some((topic) => topic.endsWith('/out/results'))).toBe(true);
  expect(topics.filter((topic) => !/^(freshet\/|simulated\/freshet\/freshet-bench-)/.test(topic))).toEqual(
    [],
  );
  // Mosquitto logs each client's clean flag.
  expect(broker.log).toMatch(/ c1, /);
  expect(broker.log).not.toMatch(/ c0, /);
  const latecomer = await outsideClient(broker.url, ['#']);
  await latecomer.publish('last', '');
  await latecomer.received(1, 'last');
  expect(latecomer.messages.filter(({ retain }) => retain)).toEqual([]);
});

it('refuses what it cannot measure, and says why', async () => {
  const bench = (...args) => freshet(['bench', ...args, '--nodes', '1', '--data-dir', tempDir()]);
  const junk = tempFile('junk.txt', '{"temperature":\n');
  const [effects, unread, rejected] = await Promise.all([
    bench('stats'),
    bench('smooth', '--samples', junk, '--topic', 'other/a'),
    bench('smooth', '--samples', junk, '--topic', 'sensors/a'),
  ]);
  expect([effects.code, unread.code, rejected.code]).toEqual([1, 1, 1]);
  expect(effects.stderr).toMatch(/"store" would .* --effects/);
  expect(unread.stderr).toContain('give a --topic that matches sensors/#');
  expect(rejected.stderr).toMatch(/"parse" rejects \d+% of its input: ./);
});
