import { expect, it } from 'vitest';
import { tumblingWindow } from '../../operators/index.js';
import { simulatedCluster } from '../support/in-process/simulated-cluster.js';

const reading = (sensor, time) => ({ sensor, time, value: 1 });

it.each([
  ['by its coordinator', undefined],
  ['by its node alone', 'gateway'],
])('a window in a region that is driven %s waits for what queued up during a stop', async (_, on) => {
  const window = tumblingWindow({ sizeMs: 60_000, idleMs: 30_000 });
  const cluster = simulatedCluster((input) => input.pipe('window', window, { on }), { on });
  await cluster.start();
  for (const sensor of 'ab') cluster.send(reading(sensor, 0));
  await cluster.stop();
  await cluster.pass(600_000);
  for (const sensor of 'ab') for (const time of [59_000, 61_000]) cluster.send(reading(sensor, time));
  await cluster.start();
  expect(cluster.results).toMatchObject([{ start: 0, count: 4 }]);
  await cluster.pass(30_000);
  expect(cluster.results).toMatchObject([{ start: 0 }, { start: 60_000, count: 2 }]);
});
