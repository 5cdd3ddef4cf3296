import { map } from 'rxjs';
import { expect, it } from 'vitest';
import { defineOperator } from '../../src/index.js';
import { simulatedCluster } from '../support/in-process/simulated-cluster.js';

const count = defineOperator('count', {
  state: {},
  implementations: { plain: ({ state }) => map(() => (state.set((state.get() ?? 0) + 1), state.get())) },
});

it('does not take stops behind a stalled sink for crashes', async () => {
  const cluster = simulatedCluster((input) => input.pipe('count', count));
  cluster.isSinkUp = false;
  cluster.send('reading');
  for (let stops = 0; stops < 8; stops++) {
    await cluster.start();
    await cluster.stop();
  }
  cluster.isSinkUp = true;
  await cluster.start();
  expect([cluster.results, cluster.rejected]).toEqual([[1], []]);
});

it('ends a run whose checkpoint has become corrupt, and the next one loses nothing', async () => {
  const cluster = simulatedCluster((input) => input.pipe('count', count));
  await cluster.start();
  for (const reading of 'abc') {
    cluster.send(reading);
    await cluster.pass(3_000);
  }
  const { blobs } = cluster.disk;
  const newest = [...blobs.keys()]
    .filter((name) => name.includes('/checkpoints/'))
    .sort()
    .at(-1);
  blobs.set(newest, Buffer.from('rubbish'));
  cluster.killNode();
  cluster.startNode();
  await cluster.pass(20_000);
  expect(cluster.failure).toMatch(/is corrupt: start again/);

  await cluster.stop();
  cluster.send('d');
  await cluster.start();
  expect(cluster.results).toEqual([1, 2, 3, 3, 4]);
});

it('counts nothing twice when a source goes to another disk and returns', async () => {
  const cluster = simulatedCluster((input) => input.pipe('count', count));
  for (const machine of [undefined, cluster.addMachine(), undefined]) {
    cluster.send('reading');
    await cluster.start(machine);
    await cluster.stop();
  }
  expect(cluster.results).toEqual([1, 2, 3]);
  expect(
    cluster.lines.filter((line) => /coordinator.*not the one that was last read/.test(line)),
  ).toHaveLength(1);
});

it('refuses to remove a buffer that still holds records', async () => {
  const cluster = simulatedCluster((input) => input.pipe('count', count).buffer('spill'));
  cluster.isSinkUp = false;
  for (const reading of 'abc') cluster.send(reading);
  await cluster.start();
  await cluster.stop();
  cluster.build = (input) => input.pipe('count', count);
  await cluster.start();
  expect(cluster.failure).toMatch(/"spill" leaves 3 unread records/);
});
