import { expect, it } from 'vitest';
import { RandomPlacer } from '../../simulation/trial/placer.js';
import { World } from '../../simulation/world/world.js';
import { defineSink, defineSource, topology } from '../../src/index.js';
import { sourcesKeptBy } from '../../src/server/job/kept-sources.js';

const NODES = ['edge', 'cloud'].map((id) => ({ id, tags: [], remote: false, settings: {} }));

it('keeps the sources whose logs stay where they are', () => {
  const version = (sources, config = {}) => ({
    topology: { steps: Object.entries(sources).map(([name, on]) => ({ kind: 'source', name, on })) },
    cluster: { nodes: NODES },
    config,
  });
  const current = version({ same: 'cloud', pinnedInPlace: undefined, moved: 'edge', removed: 'edge' });
  const next = { same: 'cloud', pinnedInPlace: 'edge', moved: 'cloud', added: 'edge' };
  expect(sourcesKeptBy(version(next), current, NODES)).toEqual(['same', 'pinnedInPlace']);
  expect(sourcesKeptBy(version(next, { fresh: true }), current, NODES)).toEqual([]);
});

it('a local node logs between two versions, and keeps nothing of a job that has left', async () => {
  const [sources, results] = [{}, []];
  const source = defineSource('in', { open: (context) => void (sources[context.step] = context) });
  const write = async (batch) => void results.push(...batch.map(({ value }) => value));
  const load = (code) =>
    topology('site', (t) => {
      for (const name of code.split(' '))
        t.source(name, source).sink(`${name}-out`, defineSink('out', { open: () => ({ write }) }));
    });
  const world = new World({ seed: 1, load });
  const machine = world.addMachine();
  const local = { address: 'local/group/edge' };
  const node = world.startNode(world.spawn('edge', machine), machine, { id: 'edge', tags: [], local });
  async function execute(code, keepSources) {
    const coordinator = world.startCoordinator(world.spawn(code, machine), machine, {
      code,
      cluster: { nodes: NODES.slice(0, 1), open: false },
      createPlacer: (host) => new RandomPlacer(host, world.dice.fork()),
    });
    node.host('site', { coordinator: coordinator.endpoint.self.address });
    void coordinator.open();
    await world.scheduler.run(5_000);
    void sources.kept.accept(`during ${code}`);
    void coordinator.stop(1_000, { keepSources }).then(() => node.release('site', keepSources));
    await world.scheduler.run(5_000);
  }

  await execute('kept removed', ['kept']);
  expect([sources.kept.signal.aborted, sources.removed.signal.aborted]).toEqual([false, true]);
  void sources.kept.accept('between');
  await execute('kept', []);
  expect(results).toEqual(['during kept removed', 'between', 'during kept']);
  expect([sources.kept.signal.aborted, node.hasWork()]).toEqual([true, false]);
});
