// The first examples of the Sparkplug and LoRaWAN pages work.
import { testTopology } from 'freshet/testing';
import { expect, it } from 'vitest';
import farm from '../../docs/examples/farm.js';
import plant from '../../docs/examples/sparkplug.js';
import { edgeNode } from '../support/sparkplug.js';

it('reads a Sparkplug birth', async () => {
  const t = await testTopology(plant);
  const { topic, payload } = edgeNode().birth([{ name: 'speed', type: 'Int16', value: -3 }]);
  await t.publish(topic, payload);
  expect(t.output('out').at(-1)).toMatchObject({ sensor: 'plant/line', name: 'speed', value: -3 });
});

it('reads what The Things Stack has decoded', async () => {
  const t = await testTopology(farm);
  await t.publish('v3/farm@ttn/devices/probe/up', {
    end_device_ids: { device_id: 'probe', dev_eui: '70B3D57ED005B89A' },
    uplink_message: { f_port: 1, frm_payload: 'Bw==', decoded_payload: { level: 7 } },
  });
  expect(t.output('out')[0]).toMatchObject({ sensor: '70b3d57ed005b89a', name: 'level', value: 7 });
});
