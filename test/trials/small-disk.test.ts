import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { until } from '../support/basics.js';
import { outsideClient } from '../support/mqtt-client.js';
import { startRun } from '../support/run.js';
import { smallDisk } from '../support/small-disk.js';

const MESSAGES = 1_600;

test('a burst larger than the disk passes through the embedded broker', async (context) => {
  const dataDir = smallDisk(context);
  execFileSync('mount', ['-o', 'remount,size=32m', dataDir]);
  const run = await startRun('smooth', ['--nodes', '1'], { dataDir });
  const sensor = await outsideClient(run.brokerUrl, 'freshet/smooth/out/#');
  const garbage = Buffer.alloc(50_000, '{');
  let acknowledged = 0;
  for (let i = 0; i < MESSAGES; i++)
    sensor.publish('sensors/a', garbage).then(
      () => acknowledged++,
      () => {},
    );
  await until(() => acknowledged === MESSAGES, 80_000);

  await sensor.publish('sensors/a', [{ n: 'level', t: 1e9, v: 1 }]);
  expect(await sensor.received(1)).toHaveLength(1);
});
