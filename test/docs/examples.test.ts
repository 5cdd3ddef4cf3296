// The code of the tutorial and of the recipes does what those pages say.
import { testTopology } from 'freshet/testing';
import { expect, it } from 'vitest';
import building from '../../docs/examples/building.js';
import plant from '../../docs/examples/plant.js';
import '../../docs/examples/fridge.test.js';
import '../../docs/examples/totals.test.js';

const MINUTE = 60_000;

it('reads a named topic level into fields, and keeps only temperatures', async () => {
  const t = await testTopology(building);
  await t.publish('sensors/kitchen/t1', { temperature: 21.5, battery: 97 });

  expect(t.output('influx')).toMatchObject([
    {
      sensor: 'sensors/kitchen/t1',
      name: 'temperature',
      value: 21.5,
      fields: { room: 'kitchen', device: 't1' },
    },
  ]);
});

it('takes samples in place of a Modbus device and an OPC UA server', async () => {
  const t = await testTopology(plant);
  await t.publish('main-meter/voltage', '230');
  await t.publish('press-1/force', '12.5');

  expect(t.output('power')).toMatchObject([{ sensor: 'main-meter', name: 'voltage', value: 230, unit: 'V' }]);
  expect(t.output('presses')).toMatchObject([{ sensor: 'press-1', name: 'force', value: 12.5, unit: 'kN' }]);
});

it('averages the devices of each room', async () => {
  const t = await testTopology(building);
  await t.publish('sensors/kitchen/t1', { temperature: 20 });
  await t.publish('sensors/kitchen/t2', { temperature: 22 });
  await t.advance(11 * MINUTE);

  const average = { key: 'kitchen', start: 0, end: 5 * MINUTE, count: 2, mean: 21 };
  expect(t.output('rooms')).toMatchObject([average]);
  expect(t.output('postgres')).toMatchObject([average]);
});

it('alerts after a hot minute and after 15 silent minutes, and clears both alerts', async () => {
  const t = await testTopology(building);
  const alerts = () => t.output('webhook').map(({ kind, state }) => `${kind} ${state}`);
  await t.publish('sensors/attic/t1', { temperature: 31 });
  await t.advance(MINUTE + 1);
  expect(alerts()).toEqual(['threshold raised']);

  await t.advance(14 * MINUTE);
  expect(alerts()).toEqual(['threshold raised', 'silence raised']);

  await t.publish('sensors/attic/t1', { temperature: 29 });
  expect(alerts().slice(2).sort()).toEqual(['silence cleared', 'threshold cleared']);
});
