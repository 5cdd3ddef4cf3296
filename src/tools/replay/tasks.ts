// A topology's tasks in a replay. Steps with state, and those that lead to them, get all the input that is read. A
// gate before each of the others lets through only what belongs to the range. It holds a window's result until the
// input has ended, since later input may yet amend that window.
import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Meter } from '../../platform/metrics/meter.js';
import { pause, systemClock } from '../../platform/clock.js';
import { StateCache } from '../../state/cache.js';
import { TableFiles } from '../../state/table-files.js';
import type { StateDisk } from '../../state/tables.js';
import { DiskFolder } from '../../log/folder.js';
import type { TaskHost } from '../../runtime/host.js';
import { loadFirstImplementation } from '../../runtime/implementations.js';
import { OperatorTask } from '../../runtime/operator-task.js';
import { SinkTask } from '../../runtime/sink-task.js';
import type { Task } from '../../runtime/task.js';
import { type OutputChannel, Tuple } from '../../runtime/tuple.js';
import { RelayTask } from '../../testing/relay-task.js';
import { wire } from '../../testing/wiring.js';
import type { Publisher, StepContext } from '../../api/context.js';
import { isStatelessAfter, type OperatorStep, type SinkStep, type Step } from '../../api/graph.js';
import type { Sink } from '../../api/parts.js';
import { Judge } from './judge.js';
import type { Gap } from './kept-input.js';
import type { Range, ReplayOrigin } from './range.js';
import { downstreamOf, isWindow, type Scope } from './scope.js';
import { Spool } from './spool.js';
import { WindowTask } from './window-task.js';

const MAX_OPEN_TABLES = 512;
/** Most waits end within a few turns of the event loop. A longer one is for the outside world. */
const EAGER_TURNS = 8;
const POLL_MS = 2;
const RELEASED_AT_ONCE = 1_000;

export interface Surroundings {
  /** An empty folder for its state. */
  scratch: string;
  /** Stops it. */
  signal: AbortSignal;
  publisher: Publisher;
  contextOf(step: Step): Omit<StepContext, 'signal'>;
  sinkOf(step: SinkStep): Sink<unknown>;
  /** Only for a tuple of the range. */
  onRejected(step: string, reason: string, tuple: Tuple): void;
  warn(message: string): void;
}

type Held = [gate: number, value: unknown, key: string, origin: ReplayOrigin, branch: number];

export class ReplayTasks {
  readonly judge: Judge;
  /** When the run that took in the present input started. */
  startedAt: number | undefined;
  private now = 0;
  private tasks = new Map<string, Task>();
  private entrances = new Map<string, OutputChannel>();
  private readonly life = new AbortController();
  private readonly folders: DiskFolder[] = [];
  private readonly disk: StateDisk;
  private readonly gated: OutputChannel[] = [];
  private readonly held: Spool<Held>;
  private fullEntrances = 0;

  constructor(
    private readonly scope: Scope,
    range: Range,
    private readonly around: Surroundings,
  ) {
    const warn = (message: string): void => around.warn(message);
    setMaxListeners(0, this.life.signal);
    around.signal.addEventListener('abort', () => this.fail(around.signal.reason));
    this.judge = new Judge(range, new Spool(this.openFolder('windows'), warn));
    this.held = new Spool(this.openFolder('held'), warn);
    let tables = 0;
    this.disk = {
      cache: new StateCache(),
      files: new TableFiles(() => this.openFolder('tables'), systemClock),
      // A replay takes no checkpoints.
      archive: { get: () => Promise.resolve(undefined), put: () => Promise.resolve() },
      nextName: () => `replay-${tables++}`,
      onLost: (error) => this.fail(error),
    };
  }

  /** Its sources' tasks should get no more until `pace` resolves. */
  get isFull(): boolean {
    return this.fullEntrances > 0;
  }

  get hasTimersDue(): boolean {
    for (const task of this.tasks.values()) if (task.isBehindWatermark) return true;
    return false;
  }

  async start(): Promise<void> {
    const { topology, warmed } = this.scope;
    const isSource = (name: string): boolean => this.scope.logs.some(({ source }) => source === name);
    ({ tasks: this.tasks, entrances: this.entrances } = await wire(topology, {
      createTask: (step) => this.createTask(step),
      onPressure: (full) => (this.fullEntrances += full ? 1 : -1),
      intercept: (from, to, inlet) =>
        !warmed.has(to) && (warmed.has(from) || isSource(from)) ? this.gate(inlet) : inlet,
    }));
  }

  send(source: string, tuple: Tuple): void {
    this.entrances.get(source)!.send(tuple);
  }

  /** Lets the timers that are due by `time` fire. */
  advanceTo(time: number): void {
    if (time <= this.now) return;
    this.now = time;
    for (const entrance of this.entrances.values()) entrance.send({ watermark: time });
  }

  noteGap(source: string, gap: Gap): void {
    for (const step of downstreamOf(this.scope.topology, ({ name }) => name === source))
      this.judge.coverages.get(step)?.gaps.push(gap);
  }

  /** Gives the tasks a turn, and resolves when they can take more input. Like the next two, it throws if one has failed. */
  pace(): Promise<void> {
    return this.until(() => !this.isFull);
  }

  /** Resolves when only sinks have work left. */
  catchUp(): Promise<void> {
    return this.until(() =>
      [...this.tasks.values()].every((task) => task instanceof SinkTask || !isBusy(task)),
    );
  }

  /** Lets go of the windows that the range holds whole, and resolves when every result is written. */
  async finish(): Promise<void> {
    const isIdle = (): boolean => ![...this.tasks.values()].some(isBusy);
    await this.until(isIdle);
    let count = 0;
    for (const [gate, value, key, origin, branch] of this.held) {
      if (this.judge.belongs(origin)) this.gated[gate]!.send(new Tuple(value, key, origin, branch));
      if (++count % RELEASED_AT_ONCE === 0) await this.until(isIdle);
    }
    await this.until(isIdle);
  }

  close(): void {
    this.life.abort();
    this.disk.files.close();
    for (const folder of this.folders) folder.close();
  }

  private async until(holds: () => boolean): Promise<void> {
    let turns = 0;
    do {
      await (turns++ < EAGER_TURNS ? nextTurn() : pause(systemClock, POLL_MS));
      await this.judge.flush();
      this.life.signal.throwIfAborted();
    } while (!holds());
  }

  private fail(error: unknown): void {
    this.life.abort(error);
  }

  private gate(inlet: OutputChannel): OutputChannel {
    const gate = this.gated.push(inlet) - 1;
    return {
      send: (item) => {
        if (!(item instanceof Tuple)) return inlet.send(item);
        const origin: ReplayOrigin = item.origin;
        if (!this.judge.belongs(origin)) return;
        if (!origin.window) return inlet.send(item);
        try {
          this.held.push([gate, item.value, item.key, origin, item.branch]);
        } catch (error) {
          this.fail(error);
        }
      },
    };
  }

  private async createTask(step: Step): Promise<Task> {
    const host = this.hostFor(step);
    if (step.kind === 'operator') {
      const task = this.createOperatorTask(host, { ...step, parallelism: 1 });
      task.start(await loadFirstImplementation(step, { warn: (message) => host.context.warn(message) }));
      return task;
    }
    if (step.kind !== 'sink') return new RelayTask(host);
    const services = { publisher: this.around.publisher, holdsLease: () => true };
    const task = new SinkTask({ ...host, clock: systemClock }, this.around.sinkOf(step), services);
    void task.open();
    return task;
  }

  private createOperatorTask(host: TaskHost, step: OperatorStep): OperatorTask {
    // A window amends as it does in a run, whichever of the steps after it are left out.
    const statelessDownstream = isStatelessAfter(this.scope.whole, step);
    return isWindow(step)
      ? new WindowTask(host, step, statelessDownstream, this.judge)
      : new OperatorTask(host, step, statelessDownstream);
  }

  private hostFor(step: Step): TaskHost {
    const { around, judge } = this;
    const startedAt = (): number | undefined => this.startedAt;
    return {
      clock: { ...systemClock, now: () => this.now },
      get startedAt() {
        return startedAt();
      },
      meter: new Meter(),
      context: { ...around.contextOf(step), signal: this.life.signal },
      disk: this.disk,
      reject(_, reason, { tuple }) {
        if (judge.belongs(tuple.origin)) around.onRejected(step.name, reason, tuple);
        return Promise.resolve();
      },
      onSnapshot: () => {},
      onChange: () => {},
      onFailure: (error) => this.fail(error),
    };
  }

  private openFolder(name: string): DiskFolder {
    const folder = new DiskFolder(join(this.around.scratch, name), 1, MAX_OPEN_TABLES);
    this.folders.push(folder);
    return folder;
  }
}

const isBusy = (task: Task): boolean =>
  task.inFlight > 0 || task.queued > 0 || task.isBehindWatermark || task.isHeld;
