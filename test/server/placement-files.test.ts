import { expect, test } from 'vitest';
import { readClusterFile } from '../../src/server/cluster-file.js';
import { readPlacementFile } from '../../src/server/placement-file.js';
import { topology } from '../../src/index.js';
import { same, sink, source } from '../coordinator/placement/stage.js';
import { tempFile } from '../support/basics.js';

const fleet = topology('fleet', (t) =>
  t
    .source('in', source, { onEach: 'edge' })
    .pipe('work', same, { parallelism: 2 })
    .sink('out', sink, { on: 'cloud' }),
);
const nodes = ['edge', 'cloud'].map((id) => ({ id, tags: [], remote: false, settings: {} }));
const read = (content) => readPlacementFile(tempFile('placement.json', content), fleet, nodes);

test('a placement file names tasks or steps, bare or as `plan --json` prints them', () => {
  const pins = { 'in@edge#0': 'edge', work: 'edge', 'work#1': 'cloud' };
  expect(read(pins)).toEqual(new Map(Object.entries(pins)));
  expect(read({ cost: 1, placement: pins })).toEqual(read(pins));
});

test('a stored version starts without the entries that were written for another', () => {
  const warnings = [];
  const file = tempFile('placement.json', { work: 'edge', added: 'cloud' });
  const pins = readPlacementFile(file, fleet, nodes, (message) => warnings.push(message));
  expect(pins).toEqual(new Map([['work', 'edge']]));
  expect(warnings).toEqual([expect.stringMatching(/no task or step "added".*ignored/)]);
});

test.each([
  ['{', 'JSON'],
  [['edge'], 'it must be an object'],
  [{ work: 3 }, 'it must be an object'],
  [{ wrok: 'edge' }, 'no task or step "wrok"; the steps are in, work, out'],
  [{ 'work#2': 'edge' }, 'step "work" has a parallelism of 2'],
  [{ work: 'fog' }, '"work" is placed on an unknown node "fog"'],
  [{ out: 'edge' }, 'it needs a node with the tag "cloud"'],
  [{ in: 'cloud' }, 'it runs on each node with the tag "edge"'],
])('the placement %j is refused', (content, reason) => {
  expect(() => read(content)).toThrow(reason);
});

test.each([
  ['aa', 'a link joins "a" to itself'],
  ['ab ba', 'two links join a and b'],
  ['ac', 'a link names "c"'],
])('the links %s are refused', (pairs, reason) => {
  const links = pairs.split(' ').map(([from, to]) => ({ from, to }));
  const file = tempFile('cluster.json', { nodes: [{ id: 'a' }, { id: 'b' }], links });
  expect(() => readClusterFile(file)).toThrow(reason);
});
