import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import home from './topology.js';

test('each reading is smoothed', async () => {
  const t = await testTopology(home);
  await t.publish('sensors/hall', { temperature: 20 });
  expect(t.output('smoothed')).toMatchObject([{ name: 'temperature', value: expect.closeTo(20, 0) }]);
});

test('a hot minute raises an alert, even across a restart', async () => {
  const t = await testTopology(home);
  await t.publish('sensors/attic', { temperature: 40 });
  await t.advance(59_000);
  expect(t.output('alerts')).toEqual([]);

  await t.restart();
  await t.advance(1_000);
  expect(t.output('alerts')).toMatchObject([{ state: 'raised', reading: { sensor: 'sensors/attic' } }]);
});
