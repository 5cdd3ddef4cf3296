import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import fridge from './fridge.js';

test('each fridge keeps its own peak, across a restart', async () => {
  const t = await testTopology(fridge);
  await t.publish('fridges/dairy', { temperature: 7 });
  await t.restart();
  await t.publish('fridges/dairy', { temperature: 5 });
  await t.publish('fridges/meat', { temperature: 2 });

  expect(t.output('peaks')).toMatchObject([{ value: 7 }, { value: 7 }, { value: 2 }]);
});
