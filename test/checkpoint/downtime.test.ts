import { expect, it } from 'vitest';
import { tumblingWindow } from '../../operators/index.js';
import { simulatedSite } from '../support/site.js';

const reading = (sensor, time) => ({ sensor, time, value: 1 });

it.each([
  ['by its coordinator', undefined],
  ['by its node alone', 'gateway'],
])('a window in a region that is driven %s waits for what queued up during a stop', async (_, on) => {
  const window = tumblingWindow({ sizeMs: 60_000, idleMs: 30_000 });
  const site = simulatedSite((input) => input.pipe('window', window, { on }), { on });
  await site.start();
  for (const sensor of 'ab') site.send(reading(sensor, 0));
  await site.stop();
  await site.pass(600_000);
  for (const sensor of 'ab') for (const time of [59_000, 61_000]) site.send(reading(sensor, time));
  await site.start();
  expect(site.results).toMatchObject([{ start: 0, count: 4 }]);
  await site.pass(30_000);
  expect(site.results).toMatchObject([{ start: 0 }, { start: 60_000, count: 2 }]);
});
