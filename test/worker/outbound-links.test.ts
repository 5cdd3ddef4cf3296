import { expect, it } from 'vitest';
import { Endpoint } from '../../src/transport/endpoint.js';
import { linksOn, routesFrom } from '../../src/worker/selection/outbound-links.js';
import { KEY, simulated } from '../support/in-process/simulated.js';

it('counts a declared link once for all the routes that share it, while their flows are open', () => {
  const first = { from: 'edge', to: 'fog', mbps: 3 };
  const linksTo = (topic) =>
    topic.endsWith('/fog') ? [first] : [first, { from: 'fog', to: 'cloud', mbps: 9 }];
  const self = { address: 'run/edge', incarnation: 'edge0000' };
  const endpoint = new Endpoint(self, KEY, simulated().clock, () => ({ linksTo }));
  const open = (id) =>
    endpoint.openFlow({ address: `run/${id}`, incarnation: id.padEnd(8, '0') }, { queuedBytes: 0 });
  const limits = () => linksOn(routesFrom(endpoint)).map(({ name, mbps }) => [name, mbps]);

  open('fog');
  const toCloud = open('cloud');
  const toFog = [
    ['the link to fog', Infinity],
    ['the link between edge and fog', 3],
  ];
  expect(limits()).toEqual([
    ...toFog,
    ['the link to cloud', Infinity],
    ['the link between fog and cloud', 9],
  ]);
  toCloud.flows.clear();
  expect(limits()).toEqual(toFog);
});
