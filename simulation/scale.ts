// How deploying, re-planning and control traffic grow with a cluster: many gateways that feed one server.
import { map } from 'rxjs';
import type { NodeSpec } from '../src/coordinator/membership/cluster.js';
import { LivePlacer } from '../src/coordinator/placement/live-placer.js';
import type { Placer, PlacerHost } from '../src/coordinator/placement/placer.js';
import { LIVE_AGGREGATE } from '../src/coordinator/placement/strategy.js';
import { defineOperator, defineSink, defineSource, topology, type Topology } from '../src/index.js';
import { Planner } from '../src/planner-service/index.js';
import { every } from '../src/platform/clock.js';
import type { Process } from './world/process.js';
import { World } from './world/world.js';

const READING_MS = 1_000;
/** Long enough for the quick first heartbeats to be over. */
const SETTLE_MS = 2_000;
const STEADY_MS = 5_000;
const TIMEOUT_MS = 120_000;

export interface Phase {
  /** On the virtual clock: messages take 1 ms, disks up to 4 ms, and computing no time. */
  virtualMs: number;
  /** The real CPU time that the coordinator's code took. */
  coordinatorCpuMs: number;
  /** To and from the coordinator, and to the lobby where nodes announce themselves. */
  controlMessages: number;
  controlBytes: number;
}

export interface ScaleResult {
  nodes: number;
  /** From the coordinator's start until the topology is ready and a reading of every gateway has come out. */
  deploy: Phase;
  /** Five seconds in which each gateway sends a reading a second. */
  steady: Phase;
  /** From one gateway's clean stop until a new reading of every other has come out on the new plan. */
  replan: Phase;
}

function fleet(process: Process, onResult: (gateway: string) => void): Topology {
  const sensor = defineSource<string>('sensor', {
    open(context) {
      const stop = every(process.clock, READING_MS, () => void context.accept(context.node));
      context.signal.addEventListener('abort', stop);
      void context.accept(context.node);
    },
  });
  const count = defineOperator<string, string, number>('count', {
    state: {},
    implementations: {
      count: ({ state }) =>
        map((gateway) => {
          state.set((state.get() ?? 0) + 1);
          return gateway;
        }),
    },
  });
  const results = defineSink<string>('results', {
    open: () => ({ write: (batch) => Promise.resolve(batch.forEach(({ value }) => onResult(value))) }),
  });
  return topology('fleet', (t) =>
    t
      .source('sensor', sensor, { onEach: 'gateway' })
      .pipe('here', count, { onEach: 'gateway' })
      .keyBy((gateway) => gateway)
      .pipe('everywhere', count, { on: 'server' })
      .sink('results', results, { on: 'server' }),
  );
}

/** An iteration limit in place of a time limit, so that every machine finds the same plans. */
function livePlacer(host: PlacerHost): Placer {
  const solver = new Planner({ aggregate: LIVE_AGGREGATE, timeLimitMs: Infinity, iterationLimit: 10_000 });
  return new LivePlacer(host, { solver });
}

/** Runs the real coordinator with `nodes` real nodes, at least three: one server, and gateways. */
export async function simulateScale(nodes: number): Promise<ScaleResult> {
  const heard = new Set<string>();
  const world = new World({ seed: nodes, load: (_, process) => fleet(process, (id) => heard.add(id)) });
  const { scheduler } = world;
  const specs = Array.from({ length: nodes }, (_, i): NodeSpec => {
    return { id: i ? `g${i}` : 'server', tags: i ? ['gateway'] : [], remote: true, settings: {} };
  });
  const members = specs.map((spec) => {
    const machine = world.addMachine();
    return world.startNode(world.spawn(spec.id, machine), machine, spec);
  });
  await scheduler.run(SETTLE_MS);

  const machine = world.addMachine();
  const process = world.spawn('coordinator', machine);
  const cluster = { nodes: specs, open: true };
  const coordinator = world.startCoordinator(process, machine, {
    code: '',
    cluster,
    createPlacer: livePlacer,
  });
  const controlTraffic = () => {
    const addresses = [coordinator.endpoint.self.address, 'lobby'];
    const inbound = members.flatMap(({ endpoint }) =>
      addresses.flatMap((to) => endpoint.traffic.get(to) ?? []),
    );
    return [...coordinator.endpoint.traffic.values(), ...inbound].reduce(
      (sum, { bytes, messages }) => ({ bytes: sum.bytes + bytes, messages: sum.messages + messages }),
      { bytes: 0, messages: 0 },
    );
  };
  const measure = async (phase: () => Promise<unknown>): Promise<Phase> => {
    const [start, before] = [scheduler.now, controlTraffic()];
    process.cpuMs = 0;
    await phase();
    const after = controlTraffic();
    return {
      virtualMs: scheduler.now - start,
      coordinatorCpuMs: process.cpuMs,
      controlMessages: after.messages - before.messages,
      controlBytes: after.bytes - before.bytes,
    };
  };
  const until = async (isDone: () => boolean): Promise<void> => {
    if (!(await scheduler.run(TIMEOUT_MS, isDone))) throw new Error(`${nodes} nodes never became ready`);
  };

  const deploy = await measure(() => {
    let ready = false;
    void coordinator.open();
    void coordinator.whenReady().then(() => (ready = true));
    return until(() => ready && heard.size === nodes - 1);
  });
  await scheduler.run(SETTLE_MS);
  const steady = await measure(() => scheduler.run(STEADY_MS));
  const replan = await measure(async () => {
    const leaver = coordinator.membership.members.get(specs.at(-1)!.id)!;
    void members.at(-1)!.stop();
    await until(() => leaver.state === 'down');
    // What was on its way to the sink in the old epoch is there by now.
    await scheduler.run(5);
    heard.clear();
    await until(() => heard.size === nodes - 2);
  });
  return { nodes, deploy, steady, replan };
}
