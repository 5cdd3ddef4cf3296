import { RandomPlacer } from '../../../simulation/trial/placer.js';
import { World } from '../../../simulation/world/world.js';
import { defineSink, defineSource, topology } from '../../../src/index.js';

/** A real coordinator and one remote node on virtual time. `build` gets the input's stream, and gives the output's. */
export function simulatedCluster(build, ends = {}, log = {}, worldOptions = {}) {
  const cluster = {
    build,
    results: [],
    ids: [],
    rejected: [],
    lines: [],
    isSinkUp: true,
    failure: undefined,
  };
  cluster.sourceName = 'in';
  /** What a broker would hold for the source until it opens. */
  const queued = [];
  let [intake, coordinator, process] = [];
  const source = defineSource('in', {
    readmit() {},
    open(context) {
      intake = context;
      for (const value of queued.splice(0)) void context.accept(value);
    },
  });
  async function write(batch) {
    if (!cluster.isSinkUp) throw new Error('the store is down');
    cluster.ids.push(...batch.map(({ id }) => id));
    cluster.results.push(...batch.map(({ value }) => value));
  }
  const sink = defineSink('out', { open: () => ({ write }) });
  const world = new World({
    seed: 1,
    ...worldOptions,
    trace: (line) => cluster.lines.push(line),
    load: () =>
      topology('site', (t) =>
        cluster.build(t.source(cluster.sourceName, source, { ...ends, ...log })).sink('out', sink, ends),
      ),
    onPublish: ({ payload }) => cluster.rejected.push(JSON.parse(payload)),
  });
  const server = world.addMachine();
  const usual = world.addMachine();
  const pass = (ms) => world.scheduler.run(ms);
  let node;

  return Object.assign(cluster, {
    pass,
    disk: server.disk,
    gatewayDisk: usual.disk,
    status: () => coordinator.status(),
    send: (value) => void (coordinator ? intake.accept(value) : queued.push(value)),
    startNode(gateway = usual) {
      node = world.spawn('gateway', gateway);
      world.startNode(node, gateway, { id: 'gateway', tags: ['gateway'] });
    },
    killNode: () => node.kill(),
    addMachine: () => world.addMachine(),
    /** Kills the coordinator after this many more writes and messages, and then the node. */
    async crashAfter(effects) {
      process.killAfter(effects);
      await pass(5_000);
      process.kill();
      node.kill();
      coordinator = undefined;
    },
    commands: () => coordinator.commands,
    reject: (value) => intake.reject(value, 'refused'),
    async start(gateway, setup = {}, forMs = 5_000) {
      cluster.failure = undefined;
      cluster.startNode(gateway);
      process = world.spawn('coordinator', server);
      coordinator = world.startCoordinator(process, server, {
        ...setup,
        code: '',
        cluster: { nodes: [{ id: 'gateway', tags: ['gateway'], remote: true, settings: {} }] },
        createPlacer: (host) => new RandomPlacer(host, world.dice.fork()),
      });
      const onFailure = (error) => (cluster.failure = error.message);
      coordinator.open().catch(onFailure);
      coordinator.failure.catch(onFailure);
      await pass(forMs);
    },
    async stop() {
      let isStopped = false;
      void coordinator.stop(1_000).then(() => (isStopped = true));
      await world.scheduler.run(60_000, () => isStopped);
      process.kill();
      node.kill();
      coordinator = undefined;
    },
  });
}
