import { testTopology, testOperator } from 'freshet/testing';
import { expect, it } from 'vitest';
import topology, { median } from './two-implementations.js';

const readings = (...values) => values.map((value) => ({ sensor: 'hall', name: 'heat', time: 0, value }));

it.each(['exact', 'nudged'])('%s finds the middle, whatever the outliers', async (implementation) => {
  const h = await testOperator(median, { implementation });
  for (let round = 0; round < 50; round++) await h.push(...readings(19, 20, 21, 20, 900));
  expect(h.output.at(-1).value).toBeCloseTo(20, 0);
});

it('carries its median through a switch, and back', async () => {
  const h = await testOperator(median);
  await h.push(...readings(10, 30, 20));
  await h.switchTo('nudged');
  await h.push(...readings(900));
  await h.switchTo('exact');
  await h.push(...readings(0));
  expect(h.output.slice(2).map(({ value }) => value)).toEqual([20, 20.05, 20.05]);
});

it('keeps a median for each sensor', async () => {
  const t = await testTopology(topology);
  for (const heat of [1, 9, 5]) await t.publish('sensors/hall', { heat });
  await t.publish('sensors/attic', { heat: 40 });
  expect(t.output('medians').map(({ value }) => value)).toEqual([1, 9, 5, 40]);
});
