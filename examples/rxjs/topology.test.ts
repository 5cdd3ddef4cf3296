import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import differences from './topology.js';

test('each sensor is compared with its own last reading, across restarts', async () => {
  const t = await testTopology(differences);
  await t.publish('sensors/hall', { temperature: 20 });
  await t.publish('sensors/attic', { temperature: 30 });
  await t.advance(1_000);
  await t.restart();

  await t.publish('sensors/hall', { temperature: 99 });
  await t.publish('sensors/hall', { temperature: 22 });
  await t.advance(100);
  await t.publish('sensors/attic', { temperature: 25 });
  await t.restart();
  expect(t.output('differences')).toEqual([]);

  await t.advance(1_000);
  expect(t.output('differences')).toMatchObject([
    { sensor: 'sensors/hall', value: 2 },
    { sensor: 'sensors/attic', value: -5 },
  ]);
});
