import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { tempDir, tempFile } from '../support/basics.js';
import { freshet } from '../support/cli.js';
import { FLAWLESS, NumberedClient } from '../support/numbered.js';
import { startRun } from '../support/run.js';

const EXAMPLE = 'examples/clusters/edge-fog-cloud.json';

/** An edge, and a node with the tag `cloud` at each of these delays from it. */
const clusterOf = (delays) => ({
  nodes: [{ id: 'edge' }, ...Object.keys(delays).map((id) => ({ id, tags: ['cloud'] }))],
  links: Object.entries(delays).map(([to, delayMs]) => ({ from: 'edge', to, delayMs })),
});
const nodeOf = ({ tasks }, id) => tasks.find((task) => task.id === id).node;

test('tasks follow the cluster as it changes, and no reading is lost', async () => {
  const file = tempFile('cluster.json', clusterOf({ near: 20, far: 70 }));
  const saved = join(tempDir(), 'problem.json');
  const run = await startRun('smooth', ['--cluster', file, '--save-problem', saved]);
  const client = await NumberedClient.connect(run.brokerUrl);
  client.start({ rate: 50 });
  async function expectSinkOn(node, delays) {
    if (delays) writeFileSync(file, JSON.stringify(clusterOf(delays)));
    const status = await run.until((now) => now.ready && nodeOf(now, 'smoothed#0') === node);
    await client.more(5);
    return status.events.filter(({ kind }) => kind === 'move').map(({ message }) => message);
  }

  await expectSinkOn('near');
  expect(await expectSinkOn('far', { near: 200, far: 70 })).toContainEqual(
    expect.stringMatching(/from near to far.*predicted p95 latency falls/),
  );
  expect(await expectSinkOn('near', { near: 200 })).toContainEqual(
    expect.stringContaining('node far is leaving'),
  );
  await expectSinkOn('best', { near: 200, best: 5 });
  expect(await client.finish()).toEqual(FLAWLESS);
  const { nodes, plan } = await run.status();
  expect([nodes.map(({ id }) => id), plan.algorithm]).toEqual([['edge', 'near', 'best'], 'dagstar']);

  expect(await run.stop()).toBe(0);
  const { stdout } = await freshet(['plan', saved, '--aggregate', 'sum', '--json']);
  expect(JSON.parse(stdout).placement).toMatchObject({ 'sensors#0': 'edge', 'smoothed#0': 'best' });
});

describe('plan', () => {
  test('explains a topology as JSON and as a picture', async () => {
    const dir = tempDir();
    const flags = ['--cluster', EXAMPLE, '--data-dir', dir, '--rate', '1', '--svg', join(dir, 'plan.svg')];
    const { stdout } = await freshet(['plan', 'smooth', ...flags, '--json']);
    const { placement, predicted, criticalPath } = JSON.parse(stdout);
    expect(placement).toMatchObject({ 'sensors#0': 'edge', 'smoothed#0': 'cloud' });
    // The example's links alone add this much.
    expect(predicted.smoothed).toBeGreaterThan(30);
    expect(criticalPath).toEqual(Object.keys(placement));
    expect(readFileSync(join(dir, 'plan.svg'), 'utf8')).toContain('kalman#0');
  });

  test('names the culprit in a placement file', async () => {
    const file = tempFile('placement.json', { sensors: 'node2' });
    const { code, stderr } = await freshet(['plan', 'smooth', '--nodes', '2', '--placement', file]);
    expect([code, stderr]).toEqual([1, expect.stringContaining('sensors#0 cannot be placed on node2')]);
  });
});
