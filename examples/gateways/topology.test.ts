import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import gateways from './topology.js';

const level = (node, value) => ({
  topic: 'sensors/tank',
  payload: Buffer.from(JSON.stringify({ level: value })),
  fields: { node },
});

test('two sites that use one topic are kept apart', async () => {
  const t = await testTopology(gateways, { now: 0 });
  await t.push('sensors', level('north', 95), level('south', 10), level('north', 95));

  expect(t.output('siren')).toHaveLength(1);
  const [north, south] = t.output('smoothed');
  expect(south.fields.node).toBe('south');
  expect(south.value / 10).toBeCloseTo(north.value / 95);
});
