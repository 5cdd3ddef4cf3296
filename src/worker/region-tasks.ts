import { setMaxListeners } from 'node:events';
import { pause } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import { randomName } from '../platform/random.js';
import type {
  CommitOrder,
  DeployOrder,
  EpochRef,
  RegionOrders,
  RegionReports,
  TaskOrder,
} from '../protocol/regions.js';
import type { SSTableStorage } from '../stores/checkpoints/sstables.js';
import { createOperatorTask } from '../runtime/create-operator-task.js';
import type { TaskHost } from '../runtime/host.js';
import { OperatorTask } from '../runtime/operator-task.js';
import { dependsOnWatermarks } from '../runtime/order.js';
import { SinkTask } from '../runtime/sink-task.js';
import type { Task } from '../runtime/task.js';
import { wire } from '../runtime/wiring.js';
import type { Step } from '../api/graph.js';
import type { WorkerContext } from './context.js';
import { TaskLetters } from './dead-letters/task-letters.js';
import type { LoadedJob } from './loaded-job.js';
import { type InboundChannel, RemoteOutputChannel, receiveLink } from './link.js';
import type { BufferLog } from './logs/buffer-log.js';
import { BufferTask } from './logs/buffer-task.js';
import { LogReaderTask } from './logs/log-reader-task.js';

/** A sink whose store is down must not keep its region from starting. */
const SINK_OPEN_MS = 3_000;
/** A step hangs if it keeps the thread for this many of the node's time-outs, and at least this long. */
const HANG = { timeouts: 4, leastMs: 20_000 };

/** How much work may queue between two tasks here. A sender with several receivers gets more, since a full queue delays them all. */
const QUEUE_MS = { single: 500, fanOut: 2_000 };

/** The tasks' view of their region's driver, which is in the coordinator or, for a standalone region, in this node. */
export interface DriverHandle {
  readonly reports: RegionReports;
  /** The tables of the driver's checkpoint store. */
  readonly tables: SSTableStorage;
  holdsLease(): boolean;
}

/** This node's tasks in one epoch of one region. */
export class RegionTasks {
  readonly tasks = new Map<TaskOrder, Task>();
  /** By task id. */
  readonly letters = new Map<string, TaskLetters>();
  readonly inbound: InboundChannel[] = [];
  private readonly life = new AbortController();

  constructor(
    private readonly context: WorkerContext,
    private readonly version: LoadedJob,
    private readonly driver: DriverHandle,
    readonly epoch: EpochRef,
  ) {
    setMaxListeners(0, this.life.signal);
  }

  /** Barriers and watermarks enter the region through these. */
  get readers(): LogReaderTask[] {
    return [...this.tasks.values()].filter((task) => task instanceof LogReaderTask);
  }

  /** Builds the tasks from the order's checkpoint. Nothing flows until the readers are started. */
  async deploy(order: DeployOrder): Promise<void> {
    const { endpoint, platform, clock, coordinator } = this.context;
    const { topology, selector } = this.version;
    const { signal } = this.life;
    const fansOut = new Set(
      order.tasks
        .filter(({ outputs }) => outputs.flatMap(({ channels }) => channels).length > 1)
        .map(({ id }) => id),
    );
    const wired = await wire(topology, order.tasks, {
      signal,
      hostFor: (spec) => this.hostFor(spec, order.startedAt),
      stateOf: ({ unit }) => order.restore.states.find((state) => state.unit === unit.id),
      createTask: (host, step, spec) => this.add(spec, this.createTask(host, step, spec, order.restore)),
      openInput: (channel, receiver, sender) => {
        const inbound = channel.peer
          ? receiveLink(endpoint, channel, receiver)
          : {
              channel,
              input: receiver.addInput(
                sender!.onPressure,
                QUEUE_MS[fansOut.has(channel.from) ? 'fanOut' : 'single'],
              ),
              frames: 0,
              transitMs: 0,
            };
        this.inbound.push(inbound);
        return inbound.input;
      },
      openOutput: (channel, sender, input) =>
        channel.peer ? new RemoteOutputChannel(endpoint, channel, sender) : input!,
      startError: ({ name }, cause) => new Error(`step "${name}": ${messageOf(cause)}`, { cause }),
    });
    if (!wired || signal.aborted) return;
    for (const [spec, task] of [...this.tasks].reverse())
      if (task instanceof OperatorTask) selector.watch(task, spec);
    const limitMs = Math.max(HANG.leastMs, HANG.timeouts * coordinator.settings.timeoutMs);
    platform.watchdog?.add({ limitMs, isLastAttempt: !!order.isLastAttempt }, signal);
    if (order.awaitSinks) await Promise.race([wired.sinksOpened, pause(clock, SINK_OPEN_MS, signal)]);
  }

  commit({ trim, release, keep }: CommitOrder): void {
    const logs = this.version.logs.open;
    try {
      for (const [unit, offset] of release) (logs.get(unit) as BufferLog | undefined)?.release(offset);
      for (const [unit, offset] of trim) logs.get(unit)?.trim(offset, keep);
    } catch (error) {
      this.fail(messageOf(error));
    }
  }

  stop(): void {
    this.life.abort();
  }

  private add(spec: TaskOrder, task: Task): Task {
    const onLettersFull = (): void => this.driver.reports.lettersFull({ ...this.epoch, task: spec.id });
    this.tasks.set(spec, task);
    this.letters.set(spec.id, new TaskLetters(task, spec, this.version.topology, onLettersFull));
    return task;
  }

  private createTask(host: TaskHost, step: Step, spec: TaskOrder, restore: DeployOrder['restore']): Task {
    const { topology, logs } = this.version;
    if (step.kind === 'operator') return createOperatorTask(host, topology, step, spec.unit.parallelism);
    if (step.kind === 'sink') {
      const { publisher } = this.context.platform;
      return new SinkTask(host, step.sink, { publisher, holdsLease: () => this.driver.holdsLease() });
    }
    const { id } = spec.unit;
    const log = logs.open.get(id);
    if (!log) throw new Error(`the log of "${id}" is not here`);
    if (spec.isHead) return new LogReaderTask(host, id, log, restore.read.get(id));
    (log as BufferLog).rewind(restore.written.get(id));
    return new BufferTask(host, log as BufferLog, dependsOnWatermarks(topology, step));
  }

  private hostFor({ id, unit, instance }: TaskOrder, startedAt: number): TaskHost {
    const { version, epoch } = this;
    const { clock, platform } = this.context;
    const { reports, tables } = this.driver;
    const onFailure = (error: unknown): void => this.fail(`step "${unit.step}": ${messageOf(error)}`);
    return {
      clock,
      startedAt,
      meter: version.meterOf(id),
      tap: version.taps.tapOf(version.topology, unit.step),
      context: version.stepContext(unit, instance, this.life.signal),
      reject: (value, reason, details) => {
        this.letters.get(id)!.add(reason, details);
        return version.rejections.report(unit.step, value, details.cause);
      },
      takeLetters: () => this.letters.get(id)!.take(),
      onSnapshot: (_, snapshot) => reports.snapshot({ ...epoch, task: id, snapshot }),
      onChange: () => reports.changed(epoch),
      onFailure,
      disk: {
        cache: platform.stateCache,
        files: version.tableFiles,
        archive: tables,
        nextName: () => `${epoch.tag}-${randomName(platform.random)}`,
        onLost: (error) => {
          if (!this.life.signal.aborted) onFailure(error);
          this.stop();
        },
      },
    };
  }

  private fail(message: string): void {
    this.driver.reports.failed({ ...this.epoch, message: `on node ${this.context.node}, ${message}` });
  }
}

/** Applies one driver's orders to `running`, which has one epoch of each region. Orders for any other are ignored. */
export function regionOrders(
  running: Map<string, RegionTasks>,
  create: (epoch: EpochRef) => RegionTasks,
): RegionOrders {
  const find = ({ region, tag }: EpochRef): RegionTasks | undefined => {
    const tasks = running.get(region);
    return tasks?.epoch.tag === tag ? tasks : undefined;
  };
  return {
    async deploy(order) {
      const { region, tag } = order;
      running.get(region)?.stop();
      const tasks = create({ region, tag });
      running.set(region, tasks);
      await tasks.deploy(order);
    },
    start: (epoch) => find(epoch)?.readers.forEach((reader) => reader.start()),
    pause: (epoch) => find(epoch)?.readers.forEach((reader) => reader.pause()),
    barrier: (order) => find(order)?.readers.forEach((reader) => reader.barrier(order)),
    commit: (order) => find(order)?.commit(order),
    resume: (order) => find(order)?.letters.get(order.task)?.resume(),
    async redeliver(order) {
      const letters = find(order)?.letters.get(order.task);
      if (!letters) throw new FreshetError(`task ${order.task} has stopped`);
      await letters.redeliver(order.letters);
    },
    stop(epoch) {
      const tasks = find(epoch);
      tasks?.stop();
      if (tasks) running.delete(epoch.region);
    },
  };
}
