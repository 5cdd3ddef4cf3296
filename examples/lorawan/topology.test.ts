import { testTopology } from 'freshet/testing';
import { expect, test } from 'vitest';
import { heardBy, soilProbes } from './simulator.js';
import orchard from './topology.js';

const start = Date.UTC(2026, 5, 1);

test('a frame that three gateways hear counts once, with the best signal, and a dry bed raises an alert', async () => {
  const t = await testTopology(orchard, { now: start });
  for (const [fCnt, moisture] of [30, 18.5, 35].entries()) {
    const frame = { probe: 1, fCnt, time: t.now, temperature: -2.5, moisture };
    for (const [gateway, rssi] of [-110, -80, -95].entries()) {
      const { topic, payload } = heardBy(gateway, rssi, frame);
      await t.publish(topic, payload);
      await t.restart();
    }
    await t.advance(600_000);
  }

  const values = (name) =>
    t.output('values').flatMap((reading) => (reading.name === name ? reading.value : []));
  expect(values('moisture')).toEqual([30, 18.5, 35]);
  expect(values('temperature')).toEqual([-2.5, -2.5, -2.5]);
  expect(values('lora.rssi')).toEqual([-80, -80, -80]);
  expect(t.output('values')[0].fields).toMatchObject({ device: 'bed-1', gateway: '0016c00000000001' });
  expect(t.output('alerts').map(({ state }) => state)).toEqual(['raised', 'cleared']);
});

test('the simulator feeds both sinks', async () => {
  const t = await testTopology(orchard, { now: start });
  const next = soilProbes.start(1);
  for (let i = 0; i < 36; i++) {
    const message = next(t.now);
    if (message) await t.publish(message.topic, message.payload);
    await t.advance(200);
  }
  expect(t.output('alerts')).toMatchObject([{ state: 'raised', reading: { fields: { device: 'bed-3' } } }]);
  expect(t.rejected).toEqual([]);
});
