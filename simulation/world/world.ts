// Real coordinators and nodes, on machines that exist only in memory.
import { Coordinator, type CoordinatorOptions } from '../../src/coordinator/coordinator.js';
import { WorkerNode, type NodeOptions } from '../../src/worker/node.js';
import type { NodePlatform } from '../../src/worker/platform.js';
import type { Logger } from '../../src/platform/logger.js';
import { wrapKey } from '../../src/protocol/secrets.js';
import { StateCache, type StateLimits } from '../../src/state/cache.js';
import type { OutgoingMessage } from '../../src/api/context.js';
import type { Topology } from '../../src/api/graph.js';
import { jobGraphOf } from '../../src/api/job-graph.js';
import { Dice } from './dice.js';
import { Disk } from './disk.js';
import { Network } from './network.js';
import { Process } from './process.js';
import { Scheduler } from './scheduler.js';

const CLUSTER_KEY = Buffer.alloc(32, 1);
const DATA_DIR = '/data';

export interface Machine {
  readonly disk: Disk;
  readonly clockOffsetMs: number;
}

export interface WorldOptions {
  seed: number;
  /** Stands in for loading a bundle. Each process gets a topology of its own, as it would. */
  load(code: string, process: Process): Topology;
  /** Small limits put even a little state on disk. */
  stateLimits?: Partial<StateLimits>;
  onPublish?(message: OutgoingMessage): void;
  /** Gets what every process logs, and what is done to it. */
  trace?(line: string): void;
}

type CoordinatorSetup = Pick<CoordinatorOptions, 'cluster' | 'createPlacer' | 'leftovers' | 'savepoints'> & {
  code: string;
  fresh?: boolean;
};

export class World {
  readonly scheduler = new Scheduler();
  readonly dice: Dice;
  readonly network: Network;
  private pids = 0;

  constructor(private readonly options: WorldOptions) {
    this.dice = new Dice(options.seed);
    this.network = new Network(this.scheduler, this.dice.fork());
  }

  trace(who: string, what: string): void {
    this.options.trace?.(`${this.scheduler.now.toFixed(1).padStart(9)} ${who}: ${what}`);
  }

  addMachine(clockOffsetMs = 0): Machine {
    return { disk: new Disk(this.dice.fork()), clockOffsetMs };
  }

  spawn(name: string, machine: Machine): Process {
    const process = new Process(name, this.scheduler, machine.clockOffsetMs);
    process.onExit(() => this.trace(name, 'exits'));
    return process;
  }

  startCoordinator(process: Process, machine: Machine, { code, ...setup }: CoordinatorSetup): Coordinator {
    const topology = this.options.load(code, process);
    const { name } = topology;
    return new Coordinator({
      ...setup,
      ...this.servicesFor(process),
      topology: jobGraphOf(topology),
      name,
      job: {
        bundle: { file: name, code, externals: [] },
        simulated: false,
        selection: 'fastest',
        wrappedSealKey: wrapKey(CLUSTER_KEY, Buffer.alloc(32, 2)),
      },
      address: setup.cluster.open ? `run/${name}` : `run/${name}/${++this.pids}`,
      clusterKey: CLUSTER_KEY,
      blobs: machine.disk.openBlobs(process, `${DATA_DIR}/${name}/state`),
      fresh: !!setup.fresh,
      brokerUrl: 'simulated',
    });
  }

  startNode(
    process: Process,
    machine: Machine,
    setup: Pick<NodeOptions, 'id' | 'tags' | 'local'>,
  ): WorkerNode {
    const onFatal = (message: string): void => {
      this.trace(process.name, message);
      process.kill();
    };
    const options = { ...setup, settings: {}, dataDir: DATA_DIR, clusterKey: CLUSTER_KEY, onFatal };
    const node = new WorkerNode(options, this.platformFor(process, machine));
    if (!setup.local) node.resume().catch((error: Error) => onFatal(error.message));
    return node;
  }

  private servicesFor(process: Process) {
    const log: Logger = (level, message) => process.alive && this.trace(process.name, `${level}: ${message}`);
    return {
      clock: process.clock,
      random: this.dice.fork().random,
      log,
      openBus: this.network.busFor(process),
    };
  }

  private platformFor(process: Process, machine: Machine): NodePlatform {
    const { disk } = machine;
    const publish = async (messages: readonly OutgoingMessage[]): Promise<void> => {
      await process.sleep(1);
      if (process.mayAct()) for (const message of messages) this.options.onPublish?.(message);
    };
    const idle = { limit: 1, own: 0, others: 0 };
    return {
      ...this.servicesFor(process),
      pid: ++this.pids,
      broker: { urls: [] },
      publisher: { connected: true, publish },
      resources: {
        sample: () => ({ cpu: { ...idle, mainThread: 0 }, memory: idle }),
        deviceType: () => 'simulated',
      },
      stateCache: new StateCache(this.options.stateLimits),
      openFolder: (path) => disk.openFolder(process, path),
      openBlobs: (path) => disk.openBlobs(process, path),
      listFolders: (path) => disk.listFolders(path),
      rename: (from, to) => process.mayAct() && disk.rename(from, to),
      remove: (path) => process.mayAct() && disk.remove(path),
      loadTopology: ({ code }) => process.sleep(5).then(() => this.options.load(code, process)),
      select: () => ({
        overloaded: false,
        costs: () => Promise.resolve({ steps: new Map(), sourceBytes: new Map() }),
        watch() {},
        close() {},
      }),
    };
  }
}
