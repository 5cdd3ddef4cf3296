import { expect, it } from 'vitest';
import { linkOverloadsOf } from '../../../src/coordinator/scaling/links.js';

const region = { heads: [{ id: 'in', parallelism: 1 }], body: [{ id: 'out', parallelism: 1 }] };
const overCapacity = { kind: 'link', name: 'the uplink of node edge', share: 1.5, tasks: ['in#0'] };

it.each([
  ['saturated', undefined],
  ['predicted', undefined],
  ['behind', undefined],
  ['saturated predicted', 'the link from edge to cloud is full at 3 Mbit/s'],
  ['saturated behind', 'the link from edge to cloud is full at 3 Mbit/s'],
  ['predicted behind', 'the uplink of node edge is asked for 150%'],
])('it takes two signs to name a link: %s', (signs, text) => {
  const links = [['far', { saturated: signs.includes('saturated'), sentMbps: 3 }]];
  const hosts = {
    'in#0': { id: 'edge', peer: { address: 'near' }, report: { links } },
    'out#0': { id: 'cloud', peer: { address: 'far' } },
  };
  const forecast = signs.includes('predicted') ? [overCapacity] : [];
  expect(linkOverloadsOf(region, (task) => hosts[task], forecast, signs.includes('behind'))).toMatchObject(
    text ? [{ cause: 'link', node: 'edge', message: expect.stringContaining(text) }] : [],
  );
});
