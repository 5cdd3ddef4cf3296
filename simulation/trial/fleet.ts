// Keeps a design's processes running, as `freshet run`, its supervisors and systemd do.
import type { NodeSpec } from '../../src/coordinator/membership/cluster.js';
import type { Coordinator } from '../../src/coordinator/coordinator.js';
import type { WorkerNode } from '../../src/worker/node.js';
import type { Dice } from '../world/dice.js';
import type { Process } from '../world/process.js';
import type { Machine, World } from '../world/world.js';
import { chooseVersion, type Design, type Version } from './design.js';
import { RandomPlacer } from './placer.js';

export const COORDINATOR = 'coordinator';

interface Run {
  process: Process;
  coordinator: Coordinator;
  localNodes: Map<string, WorkerNode>;
  placer?: RandomPlacer;
  isStopping?: boolean;
}

export class Fleet {
  /** The latest process of each name. */
  readonly processes = new Map<string, Process>();
  readonly machines = new Map<string, Machine>();
  run!: Run;
  private readonly remoteNodes = new Map<string, WorkerNode>();
  private readonly dice: Dice;
  private version: Version;
  private starts = 0;

  constructor(
    private readonly world: World,
    readonly design: Design,
    /** Each run takes a savepoint, and every second run first undoes the one before it. */
    private readonly rollsBack = false,
  ) {
    const dice = (this.dice = world.dice.fork());
    const server = world.addMachine();
    this.version = chooseVersion(dice, design);
    this.machines.set(COORDINATOR, server);
    for (const { id, remote } of design.nodes) {
      this.machines.set(id, remote ? world.addMachine(dice.pick([0, 40, 5_000, -5_000])) : server);
      // So that a barrier comes by one path well before another, with readings in between.
      if (design.layout !== 'one process') world.network.lags.set(id, dice.pick([0, 0, 20, 90]));
    }
  }

  start(): void {
    for (const spec of this.design.nodes) if (spec.remote) this.startRemote(spec);
    this.startRun();
  }

  /** Never true of a remote node, which may rightly go on with its standalone regions. */
  isDeclaredDead({ name, alive }: Process): boolean {
    const { coordinator, isStopping } = this.run;
    const member = coordinator.membership.members.get(name);
    return alive && !isStopping && member?.spec.remote === false && member.state === 'down';
  }

  /** The next run has other parallelism, and other pins. */
  changeVersion(): void {
    this.version = chooseVersion(this.dice, this.design);
  }

  /** Ctrl-C, and then the same command again. */
  async stopRun(drainMs: number, run = this.run): Promise<void> {
    if (run.isStopping) return;
    run.isStopping = true;
    await run.coordinator.stop(drainMs);
    await Promise.all([...run.localNodes.values()].map((node) => node.stop()));
    run.process.kill();
  }

  async stopRemote(id: string): Promise<void> {
    const [process, node] = [this.processes.get(id)!, this.remoteNodes.get(id)];
    this.remoteNodes.delete(id);
    await node?.stop().then(() => process.kill());
  }

  /** Starts a second coordinator on the same store, without waiting for the first to end. */
  startRun(): void {
    const { world, design, dice } = this;
    const machine = this.machines.get(COORDINATOR)!;
    const process = this.spawn(COORDINATOR);
    const code = JSON.stringify(this.version);
    world.trace(COORDINATOR, `starts ${code}`);
    const take = ++this.starts;
    const coordinator = world.startCoordinator(process, machine, {
      code,
      savepoints: this.rollsBack ? { take, undo: take % 2 === 0 ? take - 1 : undefined } : undefined,
      cluster: { nodes: design.nodes, open: design.nodes.some(({ remote }) => remote) },
      createPlacer: (host) => (run.placer = new RandomPlacer(host, dice.fork())),
    });
    const run: Run = (this.run = { process, coordinator, localNodes: new Map() });
    for (const [index, spec] of design.nodes.filter(({ remote }) => !remote).entries()) {
      const start = (): void => void (run.isStopping ?? this.startLocal(spec, run));
      if (index > 0 && dice.pick([true, false]))
        coordinator.membership.members.get(spec.id)!.makeDormant(start);
      else start();
    }
    Promise.all([coordinator.open(), coordinator.failure]).catch((error: Error) => {
      world.trace(COORDINATOR, `fails: ${error.message}`);
      return this.stopRun(0, run);
    });
    process.onExit(() => this.run === run && this.restartLater(() => this.run === run && this.startRun()));
  }

  private startLocal(spec: NodeSpec, run: Run): void {
    const { coordinator } = run;
    const { address, incarnation } = coordinator.endpoint.self;
    const process = this.design.layout === 'one process' ? run.process : this.spawn(spec.id);
    const local = { address: `local/${incarnation}/${spec.id}` };
    this.processes.set(spec.id, process);
    const node = this.world.startNode(process, this.machines.get(spec.id)!, { ...spec, local });
    node.host(coordinator.status().topology, { coordinator: address });
    run.localNodes.set(spec.id, node);
    if (process === run.process) return;

    const member = coordinator.membership.members.get(spec.id)!;
    run.process.onExit(() => process.kill());
    process.onExit(() => {
      if (run.isStopping) return run.process.kill();
      run.localNodes.delete(spec.id);
      run.process.after(1, () => coordinator.membership.onExit(member, 'its process ended'));
      run.process.after(this.dice.between(20, 500), () => run.isStopping ?? this.startLocal(spec, run));
    });
  }

  private startRemote(spec: NodeSpec): void {
    const process = this.spawn(spec.id);
    this.remoteNodes.set(spec.id, this.world.startNode(process, this.machines.get(spec.id)!, spec));
    process.onExit(() => this.restartLater(() => this.startRemote(spec)));
  }

  private spawn(name: string): Process {
    const process = this.world.spawn(name, this.machines.get(name)!);
    this.processes.set(name, process);
    return process;
  }

  private restartLater(start: () => unknown): void {
    this.world.scheduler.after(this.dice.between(10, this.dice.pick([100, 100, 3_000])), start);
  }
}
