import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import { accelerometers, encodeBlock, tone } from './simulator.js';
import vibration from './topology.js';

test("finds a known tone's frequency and RMS, and sends on no samples", async () => {
  const t = await testTopology(vibration, { now: 0 });
  await t.publish(
    'vibration/pump',
    encodeBlock((seconds) => 1 + tone(437.3, 0.5, seconds)),
  );

  expect(t.output('features')).toEqual([
    {
      sensor: 'vibration/pump',
      fields: { channel: 'pump' },
      time: 0,
      rms: expect.closeTo(0.5 / Math.SQRT2, 3),
      peakHz: expect.closeTo(437.3, 1),
      peakAmplitude: expect.closeTo(0.5, 3),
      bands: { shaft: expect.closeTo(0, 3), bearing: expect.closeTo(0.125, 3) },
    },
  ]);
});

test('trips only the simulated motor whose bearing rings, and clears when it stops', async () => {
  const t = await testTopology(vibration, { now: 0 });
  const next = accelerometers(2).start(1);
  for (let i = 0; i < 2 * 25; i++) {
    const { topic, payload } = await next(t.now);
    await t.publish(topic, payload);
    await t.advance(512);
  }
  expect(t.output('trip')).toMatchObject([
    { key: 'vibration/motor-1', state: 'raised' },
    { key: 'vibration/motor-1', state: 'cleared' },
  ]);
  expect(t.rejected).toEqual([]);
});
