import { setMaxListeners } from 'node:events';
import { pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { randomName } from '../platform/random.js';
import type {
  BarrierOrder,
  CommitOrder,
  DeployOrder,
  RegionReports,
  TaskOrder,
} from '../protocol/regions.js';
import type { TableArchive } from '../stores/checkpoints/tables.js';
import type { TaskHost } from '../runtime/host.js';
import { loadFirstImplementation } from '../runtime/implementations.js';
import type { InputChannel } from '../runtime/input-channel.js';
import { OperatorTask } from '../runtime/operator-task.js';
import { Partitioner } from '../runtime/partitioner.js';
import { SinkTask } from '../runtime/sink-task.js';
import type { Task } from '../runtime/task.js';
import { isStatelessAfter } from '../api/graph.js';
import { stepOf } from '../api/execution-graph.js';
import type { RestoredState } from '../api/snapshot.js';
import type { Installation } from './installation.js';
import { type Arrivals, RemoteOutputChannel, receiveLink } from './link.js';
import type { BufferLog } from './logs/buffer-log.js';
import { BufferTask } from './logs/buffer-task.js';
import { LogReaderTask } from './logs/log-reader-task.js';
import { TaskLetters } from './task-letters.js';

/** A sink whose store is down must not keep its region from starting. */
const OPENING_MS = 3_000;

/** Whoever drives the region: the coordinator, or this node itself. */
export interface Driver {
  readonly reports: RegionReports;
  /** Those of its checkpoint store. */
  readonly tables: TableArchive;
  holdsLease(): boolean;
}

/** This node's tasks in one epoch of one region. */
export class Deployment {
  readonly tasks = new Map<TaskOrder, Task>();
  /** By task. */
  readonly letters = new Map<string, TaskLetters>();
  readonly arrivals: Arrivals[] = [];
  readonly tag: string;
  private readonly region: string;
  private readonly life = new AbortController();

  constructor(
    private readonly site: Installation,
    private readonly driver: Driver,
    { region, tag }: DeployOrder,
  ) {
    [this.region, this.tag] = [region, tag];
    setMaxListeners(0, this.life.signal);
  }

  async build(order: DeployOrder): Promise<void> {
    const restoredFor = ({ unit }: TaskOrder): RestoredState | undefined =>
      order.restore.states.find((state) => state.unit === unit.id);
    const implementations = new Map<TaskOrder, string>();
    for (const task of order.tasks) {
      const step = stepOf(this.site.topology, task.unit);
      if (step.kind !== 'operator') continue;
      const warn = (message: string): void => this.site.warn(step.name, message);
      const choice = { preferred: task.implementation, restored: restoredFor(task), warn };
      implementations.set(task, await loadFirstImplementation(step, choice));
    }
    if (this.life.signal.aborted) return;

    for (const task of order.tasks) this.tasks.set(task, this.createTask(task, order));
    for (const [taskOrder, task] of this.tasks) {
      const { region, tag, driver, site } = this;
      const onCrowded = (): void => driver.reports.crowded({ region, tag, task: taskOrder.id });
      this.letters.set(taskOrder.id, new TaskLetters(task, taskOrder, site.topology, onCrowded));
    }
    this.connect();
    for (const [taskOrder, task] of this.tasks) {
      const restored = restoredFor(taskOrder);
      if (task instanceof OperatorTask && restored?.spilled) await task.store!.fetch(restored);
    }
    if (this.life.signal.aborted) return;

    const openings: Promise<void>[] = [];
    // Downstream first, since a pipe may emit as soon as it is built.
    for (const [taskOrder, task] of [...this.tasks].reverse()) {
      if (task instanceof SinkTask) openings.push(task.open());
      if (!(task instanceof OperatorTask)) continue;
      try {
        task.start(implementations.get(taskOrder)!, restoredFor(taskOrder));
      } catch (error) {
        throw new Error(`step "${task.step.name}": ${messageOf(error)}`, { cause: error });
      }
      this.site.selector.watch(task, taskOrder);
    }
    this.site.guardAgainstHangs(!!order.isVerdict, this.life.signal);
    if (order.awaitSinks)
      await Promise.race([Promise.all(openings), pause(this.site.clock, OPENING_MS, this.life.signal)]);
  }

  start(): void {
    for (const head of this.heads()) head.start();
  }

  barrier(order: BarrierOrder): void {
    for (const head of this.heads()) head.barrier(order);
  }

  commit({ trim, release }: CommitOrder): void {
    const { logs } = this.site;
    try {
      for (const [unit, mark] of release) (logs.get(unit) as BufferLog | undefined)?.release(mark);
      for (const [unit, mark] of trim) logs.get(unit)?.trim(mark);
    } catch (error) {
      this.fail(messageOf(error));
    }
  }

  stop(): void {
    this.life.abort();
  }

  private heads(): LogReaderTask[] {
    return [...this.tasks.values()].filter((task) => task instanceof LogReaderTask);
  }

  private createTask(order: TaskOrder, { restore, startedAt }: DeployOrder): Task {
    const { site, driver } = this;
    const { id } = order.unit;
    const step = stepOf(site.topology, order.unit);
    const host = this.hostFor(order, startedAt);
    if (step.kind === 'operator') return new OperatorTask(host, step, isStatelessAfter(site.topology, step));
    if (step.kind === 'sink') {
      const services = { publisher: site.platform.publisher, holdsLease: () => driver.holdsLease() };
      return new SinkTask(host, step.sink, services);
    }
    const log = site.logs.get(id);
    if (!log) throw new Error(`the log of "${id}" is not here`);
    if (order.isHead) return new LogReaderTask(host, id, log, restore.read.get(id));
    (log as BufferLog).rewind(restore.written.get(id));
    return new BufferTask(host, log as BufferLog);
  }

  private connect(): void {
    const { endpoint, topology } = this.site;
    const byId = new Map([...this.tasks].map(([{ id }, task]) => [id, task]));
    const localInlets = new Map<string, InputChannel>();
    for (const [{ unit, inputs }, task] of this.tasks) {
      const step = stepOf(topology, unit);
      for (const channel of inputs) {
        const arrivals = channel.peer
          ? receiveLink(endpoint, channel, task)
          : { channel, inlet: task.addInput(byId.get(channel.from)!.onPressure), frames: 0, transitMs: 0 };
        arrivals.inlet.isShared = unit.parallelism > 1 && !step.inputs[channel.inputIndex]!.broadcast;
        localInlets.set(channel.id, arrivals.inlet);
        this.arrivals.push(arrivals);
      }
    }
    for (const [{ outputs }, task] of this.tasks) {
      for (const { step, inputIndex, channels } of outputs) {
        const outlets = channels.map((channel) =>
          channel.peer ? new RemoteOutputChannel(endpoint, channel, task) : localInlets.get(channel.id)!,
        );
        task.addOutput(new Partitioner(topology, stepOf(topology, { step }), inputIndex, outlets));
      }
    }
  }

  private hostFor({ id, unit, instance }: TaskOrder, startedAt: number): TaskHost {
    const { site, region, tag } = this;
    const { reports } = this.driver;
    const onFailure = (error: unknown): void => this.fail(`step "${unit.step}": ${messageOf(error)}`);
    return {
      clock: site.clock,
      startedAt,
      meter: site.meterOf(id),
      context: site.contextFor(unit, instance, this.life.signal),
      reject: (value, reason, details) => {
        this.letters.get(id)!.add(reason, details);
        return site.rejections.announce(unit.step, value, details.cause);
      },
      cutLetters: () => this.letters.get(id)!.cut(),
      onSnapshot: (_, snapshot) => reports.snapshot({ region, tag, task: id, snapshot }),
      onChange: () => reports.changed({ region, tag }),
      onFailure,
      disk: {
        cache: site.platform.stateCache,
        files: site.tableFiles,
        archive: this.driver.tables,
        nextName: () => `${tag}-${randomName(site.platform.random)}`,
        onLost: (error) => {
          if (!this.life.signal.aborted) onFailure(error);
          this.stop();
        },
      },
    };
  }

  private fail(message: string): void {
    const { region, tag } = this;
    this.driver.reports.failed({ region, tag, message: `on node ${this.site.node}, ${message}` });
  }
}
