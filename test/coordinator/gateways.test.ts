// Real coordinators and remote nodes, on virtual time.
import { expect, it } from 'vitest';
import { RandomPlacer } from '../../simulation/trial/placer.js';
import { World } from '../../simulation/world/world.js';
import { defineSink, defineSource, topology } from '../../src/index.js';
import { MetadataFile } from '../../src/stores/checkpoints/metadata-file.js';

function site(names = ['north'], options = {}) {
  /** The latest context of each gateway's source. */
  const sources = {};
  const source = defineSource('in', { open: (context) => void (sources[context.node] = context) });
  const sink = defineSink('out', { open: () => ({ write: async () => {} }) });
  const load = () =>
    topology(
      'site',
      (t) => t.source('in', source, { onEach: 'gateway' }).sink('out', sink, options.sink),
      options.topology,
    );
  const world = new World({ seed: 1, load });
  const pass = (ms) => world.scheduler.run(ms);
  const gateways = {};
  for (const id of names) {
    const machine = world.addMachine();
    const process = world.spawn(id, machine);
    gateways[id] = { process, node: world.startNode(process, machine, { id, tags: ['gateway'] }) };
  }
  const nodes = names.map((id) => ({ id, tags: ['gateway'], remote: true, settings: {} }));

  async function start(machine = world.addMachine(), freshId = '') {
    const process = world.spawn('coordinator', machine);
    if (freshId)
      void new MetadataFile(machine.disk.openBlobs(process, '/data/site/state'), 'fresh').write(freshId);
    await pass(1_000);
    const coordinator = world.startCoordinator(process, machine, {
      code: '',
      cluster: { nodes, open: true },
      createPlacer: (host) => new RandomPlacer(host, world.dice.fork()),
    });
    const run = { coordinator, process, machine, isRunning: false };
    void coordinator.open();
    void coordinator.whenReady().then(() => (run.isRunning = true));
    await pass(20_000);
    return run;
  }

  async function stop({ coordinator, process }, options = {}) {
    void coordinator.stop(1_000, options);
    await pass(20_000);
    process.kill();
  }
  return { sources, gateways, pass, start, stop };
}

it.each([
  ['its own region every 3 s', { sink: { onEach: 'gateway' } }, 10],
  [
    'its own region as often as the topology says',
    { sink: { onEach: 'gateway' }, topology: { checkpointMs: 1_000 } },
    30,
  ],
  ["the coordinator's region every second", {}, 30],
])('a busy gateway checkpoints %s', async (_, options, expected) => {
  const { sources, pass, start } = site(['north'], options);
  const { coordinator } = await start();
  for (let i = 0; i < 300; i++) {
    void sources.north.accept(i);
    await pass(100);
  }
  await pass(10_000);
  expect(Math.abs(coordinator.status().regions[0].checkpoint - expected)).toBeLessThanOrEqual(2);
});

it('a gateway starts anew once for each --fresh, however coordinators take turns', async () => {
  const { sources, start, stop } = site();
  const logs = [];
  for (const freshId of ['a', '', 'a', 'b', 'a', 'b']) {
    await stop(await start(undefined, freshId));
    logs.push(sources.north.logId);
  }
  expect(logs.map((id) => logs.indexOf(id))).toEqual([0, 0, 0, 3, 3, 3]);
});

it('a gateway opens its sources again when its coordinator dies while withdrawing', async () => {
  const { sources, pass, start } = site();
  const run = await start();
  const first = sources.north;
  first.signal.addEventListener('abort', () => run.process.kill());
  void run.coordinator.stop(1_000, { withdraw: true });
  await pass(20_000);
  expect([first.signal.aborted, sources.north.signal.aborted]).toEqual([true, false]);
  expect((await start(run.machine)).coordinator.status().ready).toBe(true);
});

it('the sources of a gateway that was withdrawn from stay closed', async () => {
  const { sources, start, stop } = site();
  await stop(await start(), { withdraw: true });
  expect(sources.north.signal.aborted).toBe(true);
});

it('a resumed run goes on without a gateway, and is not ready', async () => {
  const { gateways, start, stop } = site(['north', 'south']);
  const first = await start();
  await stop(first);
  gateways.south.process.kill();
  const { isRunning, coordinator } = await start(first.machine);
  expect([isRunning, coordinator.status().ready]).toEqual([true, false]);
});

it("a node forgets what it sent to an earlier run's nodes", async () => {
  const { gateways, start, stop } = site();
  const { endpoint } = gateways.north.node;
  const first = await start();
  endpoint.send({ address: 'local/earlier/cloud', incarnation: 'earlier0' }, 'any', null);
  await stop(first);
  await start(first.machine);
  expect([...endpoint.traffic.keys()].sort()).toEqual(['lobby', 'run/site']);
});
