// Runs a scenario on the real coordinator, nodes and link shaper, with the clock, disks and broker of the simulation.
import { Process } from '../../simulation/world/process.js';
import type { Scheduler } from '../../simulation/world/scheduler.js';
import { Dice } from '../../simulation/world/dice.js';
import { World } from '../../simulation/world/world.js';
import { LivePlacer } from '../../src/coordinator/placement/live-placer.js';
import { LIVE_AGGREGATE } from '../../src/coordinator/placement/strategy.js';
import { Planner } from '../../src/planner-service/index.js';
import type { Costs } from '../../src/protocol/costs.js';
import { type Carry, LinkShaper, ShapedSender } from '../../src/transport/shaper.js';
import type { WorkerNode } from '../../src/worker/node.js';
import { type Outcome, pinsOf, type Trial } from './outcome.js';
import { pipelineOf, type Result, stepName } from './pipeline.js';
import { type NodeId, NODES, type Scenario } from './scenarios.js';

const BROKER_AT = 'fog';
/** Profiles are out by up to this share, as a profiler's are. */
const PROFILE_ERROR = 0.2;

/** A process in which computing takes virtual time, and blocks all else. */
class ComputingProcess extends Process {
  /** How far the current event has run ahead of the world's time. */
  private aheadMs = 0;

  constructor(
    name: string,
    private readonly time: Scheduler,
  ) {
    super(name, time);
    const base = { ...this.clock };
    this.clock.now = () => base.now() + this.aheadMs;
    this.clock.monotonic = () => base.monotonic() + this.aheadMs;
    this.clock.after = (ms, action) => base.after(ms + this.aheadMs, action);
    // As in Node's event loop, timers and messages that fall due during the work go before what it has deferred.
    this.clock.defer = (action) => void this.clock.after(0, action);
  }

  compute(ms: number): void {
    this.aheadMs += ms;
    this.time.afterEvent = () => {
      this.pause(this.aheadMs);
      this.aheadMs = 0;
    };
  }
}

/** Stands in for the profiler, which needs a real process. */
function profilesOf({ steps, inputBytes }: Scenario, slowness: number, dice: Dice): Costs {
  const profiles = steps.map(({ kind, ms, keeps, outputBytes }, index) => {
    const serviceMs =
      ms * (kind === 'compute' ? slowness : 1) * dice.between(1 - PROFILE_ERROR, 1 + PROFILE_ERROR);
    const cpuMs = kind === 'compute' ? serviceMs : 0.02;
    const profile = { serviceMs, cpuMs, mainThreadMs: cpuMs, selectivity: keeps, outputBytes, ramBytes: 0 };
    return [stepName(index), new Map<string, typeof profile>([[kind, profile]])] as const;
  });
  const capture = {
    serviceMs: 0,
    cpuMs: 0,
    mainThreadMs: 0,
    selectivity: 1,
    outputBytes: inputBytes,
    ramBytes: 0,
  };
  return { steps: new Map([['capture', new Map([['rxjs', capture]])], ...profiles]), sourceBytes: new Map() };
}

function equip(node: WorkerNode, deviceType: string, costs: Costs): void {
  const { platform } = node as unknown as { platform: WorkerNode['platform'] };
  const { resources, select } = platform;
  Object.assign(platform, {
    resources: {
      deviceType: () => deviceType,
      sample: () => ({
        cpu: { ...resources.sample().cpu, limit: 4 },
        memory: { limit: 2 ** 30, own: 0, others: 0 },
      }),
    },
    select: (...given) => ({ ...select(...given), costs: () => Promise.resolve(costs) }),
  } satisfies Partial<typeof platform>);
}

function shape(world: World, shaper: LinkShaper, { isDeclared }: Scenario): void {
  const busFor = world.network.busFor.bind(world.network);
  const nodeIn = (text: string) => NODES.find((id) => text.endsWith(id));
  world.network.busFor = (process) => {
    const from = nodeIn(process.name);
    if (isDeclared && !from) return busFor(process);
    const direct: Carry = (to, bytes, onArrival) => shaper.carry(from!, to, bytes, onArrival);
    const byBroker: Carry = (to, bytes, onArrival) =>
      shaper.carry(from ?? BROKER_AT, BROKER_AT, bytes, () => shaper.carry(BROKER_AT, to, bytes, onArrival));
    const sender = isDeclared
      ? new ShapedSender(direct, nodeIn)
      : new ShapedSender(byBroker, (topic) => nodeIn(topic) ?? BROKER_AT);
    return sender.around(busFor(process));
  };
}

export async function runVirtually(
  { scenario, deployment, seed, ms }: Trial,
  trace?: (line: string) => void,
): Promise<Outcome> {
  const { isDeclared, slowness, phases } = scenario;
  const results: Result[] = [];
  const world: World = new World({
    seed,
    trace,
    load: (_, process) =>
      pipelineOf(scenario, {
        seed,
        startAt,
        clock: process.clock,
        compute: (ms) => (process as ComputingProcess).compute(ms * slowness[process.name as NodeId]),
        onResult: (result) => results.push(result),
      }),
  });
  const { scheduler } = world;
  const server = world.addMachine();
  const process = world.spawn('coordinator', server);
  const startAt = process.clock.now();
  const shaper = new LinkShaper(process.clock);
  shaper.setLinks(phases[0]!.links);
  shape(world, shaper, scenario);

  let placer: LivePlacer | undefined;
  const specs = NODES.map((id) => ({ id, tags: [], remote: !isDeclared, settings: {} }));
  const coordinator = world.startCoordinator(process, server, {
    code: '',
    cluster: { nodes: specs, open: !isDeclared },
    createPlacer: (host) =>
      (placer = new LivePlacer(host, {
        // An iteration limit in place of a time limit, so that every machine finds the same plans.
        solver: new Planner({ aggregate: LIVE_AGGREGATE, timeLimitMs: Infinity, iterationLimit: 10_000 }),
        links: isDeclared ? phases[0]!.links : [],
        pins: deployment && new Map(Object.entries(pinsOf(deployment))),
        replan: !deployment,
      })),
  });
  const { address, incarnation } = coordinator.endpoint.self;
  for (const spec of specs) {
    const { id } = spec;
    const local = isDeclared ? { address: `local/${incarnation}/${id}` } : undefined;
    const machine = isDeclared ? server : world.addMachine();
    const node = world.startNode(new ComputingProcess(id, scheduler), machine, { ...spec, local });
    if (local) node.host(coordinator.status().topology, { coordinator: address });
    equip(
      node,
      `${slowness[id]} times`,
      profilesOf(scenario, slowness[id], new Dice(seed + 10 * slowness[id])),
    );
  }
  void coordinator.open();

  let at = 0;
  for (const { links, ms } of phases) {
    scheduler.after(at, () => {
      shaper.setLinks(links);
      if (isDeclared) placer?.declareLinks(links);
    });
    at += ms;
  }
  await scheduler.run(ms);
  return { results, startAt, status: coordinator.status() };
}
