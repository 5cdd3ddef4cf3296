import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { testContext, testOperator, testTopology } from 'freshet/testing';
import { expect, onTestFinished, test } from 'vitest';
import { calibrate, deadband, toFiles } from './parts.js';
import changes from './topology.js';

const reading = (sensor, value) => ({ sensor, name: 'temperature', time: 0, value });

// #region operator
test('deadband remembers each sensor across a restart', async () => {
  const h = await testOperator(deadband({ width: 1 }), { keyBy: ({ sensor }) => sensor });
  await h.push(reading('hall', 20), reading('attic', 20.2));
  await h.restart();
  await h.push(reading('hall', 20.4), reading('hall', 21));

  expect(h.output.map(({ value }) => value)).toEqual([20, 20.2, 21]);
  expect(h.drops).toEqual({ unchanged: 1 });
});
// #endregion

// #region topology
test('a value is filed after five quiet seconds', async () => {
  const t = await testTopology(changes);
  await t.publish('sensors/hall', { temperature: 20 });
  await t.advance(4_000);
  await t.publish('sensors/hall', { temperature: 22 });
  await t.advance(4_000);
  expect(t.output('files')).toEqual([]);

  await t.advance(1_000);
  expect(t.output('files')).toMatchObject([{ sensor: 'sensors/hall', value: 22 }]);
});
// #endregion

test('calibrate corrects the sensors that it knows, and rejects the others', async () => {
  const h = await testOperator(calibrate(async (sensor) => ({ hall: -0.5 })[sensor]));
  await h.push(reading('attic', 30), reading('hall', 20));
  expect(h.output).toEqual([reading('hall', 19.5)]);
  expect(h.rejected).toMatchObject([{ reason: 'the sensor has no calibration' }]);
});

// #region sink
test('toFiles stores a repeated result once', async () => {
  const context = testContext({ step: 'files' });
  onTestFinished(() => rmSync(context.storeDir, { recursive: true }));
  const writer = await toFiles.open(context);
  const batch = [{ id: 'a', key: 'hall', now: 0, value: reading('hall', 20) }];
  await writer.write(batch, context.signal);
  await writer.write(batch, context.signal);

  expect(readdirSync(join(context.storeDir, 'files'))).toEqual(['a.json']);
});
// #endregion
