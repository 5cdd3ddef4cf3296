// A real coordinator whose second local node has no process at first, on virtual time.
import { expect, it } from 'vitest';
import { World } from '../../simulation/world/world.js';
import { jobGraphOf } from '../../src/api/job-graph.js';
import { spareNodesOf } from '../../src/coordinator/membership/cluster.js';
import { LivePlacer } from '../../src/coordinator/placement/live-placer.js';
import { defineSink, defineSource, topology } from '../../src/index.js';
import { Planner } from '../../src/planner/planner.js';

const source = defineSource('in', { open() {} });
const sink = defineSink('out', { open: () => ({ write: async () => {} }) });
const local = (id, tags = []) => ({ id, tags, remote: false, settings: {} });

async function runningOnEdge() {
  const load = (name) => topology(name, (t) => t.source('in', source).sink('out', sink));
  const world = new World({ seed: 1, load });
  const machine = world.addMachine();
  let placer;
  const coordinator = world.startCoordinator(world.spawn('coordinator', machine), machine, {
    code: 'job',
    cluster: { nodes: [local('edge'), local('fog')], open: false },
    createPlacer: (host) => (placer = new LivePlacer(host, { solver: new Planner({ aggregate: 'sum' }) })),
  });
  const start = (id) =>
    world
      .startNode(world.spawn(id, machine), machine, { ...local(id), local: { address: `local/${id}` } })
      .host('job', { coordinator: coordinator.endpoint.self.address });
  const woken = [];
  coordinator.membership.members.get('fog').makeDormant(() => woken.push('fog'));
  start('edge');
  void coordinator.open();
  const after = async (ms) => {
    await world.scheduler.run(ms);
    return coordinator.status();
  };
  return {
    woken,
    start,
    after,
    first: await after(20_000),
    pin: (node) => placer.pin(new Map([['out', node]])),
  };
}

const sinkOn = (node) => ({ ready: true, tasks: [{ node: 'edge' }, { node }] });

it('starts a node once a plan needs it, and moves nothing until it is ready', async () => {
  const { woken, start, after, first, pin } = await runningOnEdge();
  const [edge, fog] = first.nodes;
  expect(first).toMatchObject({ ...sinkOn('edge'), health: { state: 'ok' } });
  expect(fog).toMatchObject({ state: 'up', pid: null, deviceType: edge.deviceType });
  expect(woken).toEqual([]);

  pin('fog');
  expect(await after(3_000)).toMatchObject({ ...sinkOn('edge'), nodes: [{}, { state: 'starting' }] });
  start('fog');
  const moved = await after(5_000);
  expect(moved).toMatchObject(sinkOn('fog'));
  expect(moved.events.filter(({ kind }) => kind === 'move')).toMatchObject([
    { message: 'moving out#0 from edge to fog, because the placement file says so' },
  ]);
  expect(woken).toEqual(['fog']);
});

it('plans without a node that does not start, and uses it if it starts after all', async () => {
  const { start, after, pin } = await runningOnEdge();
  pin('fog');
  const status = await after(40_000);
  expect(status).toMatchObject({
    ...sinkOn('edge'),
    health: { problems: [{ kind: 'node-down', node: 'fog' }] },
  });
  expect(status.events.map(({ message }) => message)).toContain(
    'node fog is down: it has not started in 30 s',
  );
  start('fog');
  expect(await after(5_000)).toMatchObject(sinkOn('fog'));
});

it('starts the first local node, and each that a step may be pinned to, at once', () => {
  const graph = jobGraphOf(topology('job', (t) => t.source('in', source).sink('out', sink, { on: 'cloud' })));
  const remote = { ...local('gateway'), remote: true };
  const nodes = [remote, local('edge'), local('fog'), local('cloud'), local('spare', ['cloud'])];
  expect(spareNodesOf(graph, nodes)).toEqual(['fog']);
});
