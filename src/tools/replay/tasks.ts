// A topology's tasks in a replay. Steps with state, and those that lead to them, get all the input that is read. A
// gate before each of the others lets through only what belongs to the range. The gate holds a window's result until
// the input has ended, since later input may yet amend that window.
import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pause, systemClock } from '../../platform/clock.js';
import { TableFiles } from '../../state/table-files.js';
import type { StateDisk } from '../../state/lsm-tree.js';
import { DiskFolder } from '../../log/folder.js';
import type { TaskHost } from '../../runtime/host.js';
import { createLocalTask, localHost, localSpecs, withSingleInstances } from '../../runtime/local-wiring.js';
import { SinkTask } from '../../runtime/sink-task.js';
import type { Task } from '../../runtime/task.js';
import { type OutputChannel, sourceProgress, Tuple } from '../../runtime/tuple.js';
import { wire } from '../../runtime/wiring.js';
import { createStateCache } from '../../worker/state-cache.js';
import { stepNameOf, stepOf } from '../../api/execution-graph.js';
import type { Publisher, StepContext } from '../../api/context.js';
import { isStatelessAfter, type SinkStep, type Step, stepsFrom } from '../../api/graph.js';
import type { Sink } from '../../api/parts.js';
import { RangeFilter } from './range-filter.js';
import type { Gap } from './kept-input.js';
import type { Range, ReplayOrigin } from './range.js';
import { isWindow, type Scope } from './scope.js';
import { Spool } from './spool.js';
import { WindowTask } from './window-task.js';

const MAX_OPEN_TABLES = 512;
/** Most waits end within a few turns of the event loop. A longer one is for the outside world. */
const EAGER_TURNS = 8;
const POLL_MS = 2;
const RELEASED_AT_ONCE = 1_000;

export interface ReplayEnvironment {
  /** An empty folder for the replay's state. */
  scratch: string;
  /** Stops the replay. */
  signal: AbortSignal;
  publisher: Publisher;
  contextOf(step: Step): Omit<StepContext, 'signal'>;
  sinkOf(step: SinkStep): Sink<unknown>;
  /** Called only for a tuple of the range. */
  onRejected(step: string, reason: string, tuple: Tuple): void;
  warn(message: string): void;
}

type Held = [gate: number, value: unknown, key: string, origin: ReplayOrigin, branch: number];

export class ReplayTasks {
  readonly filter: RangeFilter;
  /** When the run that took in the present input started. */
  startedAt: number | undefined;
  private now = 0;
  private readonly tasks: Task[] = [];
  private readonly sourceInputs = new Map<string, OutputChannel>();
  private readonly life = new AbortController();
  private readonly folders: DiskFolder[] = [];
  private readonly disk: StateDisk;
  private readonly gated: OutputChannel[] = [];
  private readonly held: Spool<Held>;
  private fullSources = 0;

  constructor(
    private readonly scope: Scope,
    range: Range,
    private readonly environment: ReplayEnvironment,
  ) {
    const warn = (message: string): void => environment.warn(message);
    setMaxListeners(0, this.life.signal);
    environment.signal.addEventListener('abort', () => this.fail(environment.signal.reason));
    this.filter = new RangeFilter(range, new Spool(this.openFolder('windows'), warn));
    this.held = new Spool(this.openFolder('held'), warn);
    let tables = 0;
    this.disk = {
      cache: createStateCache(),
      files: new TableFiles(() => this.openFolder('tables'), systemClock),
      // A replay takes no checkpoints.
      archive: { get: () => Promise.resolve(undefined), put: () => Promise.resolve() },
      nextName: () => `replay-${tables++}`,
      onLost: (error) => this.fail(error),
    };
  }

  /** If true, the sources should get no more input until `pace` resolves. */
  get isFull(): boolean {
    return this.fullSources > 0;
  }

  get hasTimersDue(): boolean {
    return this.tasks.some((task) => task.isBehindWatermark);
  }

  async start(): Promise<void> {
    const { warmed } = this.scope;
    const topology = withSingleInstances(this.scope.topology);
    const getsAllInput = (step: string): boolean => warmed.has(step) || this.sourceInputs.has(step);
    await wire(topology, localSpecs(topology), {
      signal: this.life.signal,
      hostFor: ({ unit }) => this.hostFor(stepOf(topology, unit)),
      createTask: (host, step) => this.add(step, this.createTask(host, step)),
      openOutput: ({ from, to }, _, input) =>
        getsAllInput(stepNameOf(from)) && !warmed.has(stepNameOf(to)) ? this.gate(input!) : input!,
    });
    this.life.signal.throwIfAborted();
  }

  send(source: string, tuple: Tuple): void {
    this.sourceInputs.get(source)!.send(tuple);
  }

  /** Lets the timers that are due by `time` fire. The sources in `behind` have older input still to come. */
  advanceTo(time: number, behind: readonly string[]): void {
    if (time <= this.now) return;
    this.now = time;
    for (const [source, input] of this.sourceInputs)
      input.send(sourceProgress(time, behind.includes(source)));
  }

  addGap(source: string, gap: Gap): void {
    for (const { name } of stepsFrom(this.scope.topology, source))
      this.filter.coverages.get(name)?.gaps.push(gap);
  }

  /** Resolves when the tasks can take more input. Like `catchUp` and `finish`, it throws if a task has failed. */
  pace(): Promise<void> {
    return this.until(() => !this.isFull);
  }

  /** Resolves when only sinks have work left. */
  catchUp(): Promise<void> {
    return this.until(() => this.tasks.every((task) => task instanceof SinkTask || !isBusy(task)));
  }

  /** Releases the windows that lie wholly in the range, and resolves when every result is written. */
  async finish(): Promise<void> {
    const isIdle = (): boolean => !this.tasks.some(isBusy);
    await this.until(isIdle);
    let count = 0;
    for (const [gate, value, key, origin, branch] of this.held) {
      if (this.filter.belongs(origin)) this.gated[gate]!.send(new Tuple(value, key, origin, branch));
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
      await this.filter.flush();
      this.life.signal.throwIfAborted();
    } while (!holds());
  }

  private fail(error: unknown): void {
    this.life.abort(error);
  }

  private gate(output: OutputChannel): OutputChannel {
    const gate = this.gated.push(output) - 1;
    return {
      send: (item) => {
        if (!(item instanceof Tuple)) return output.send(item);
        const origin: ReplayOrigin = item.origin;
        if (!this.filter.belongs(origin)) return;
        if (!origin.window) return output.send(item);
        try {
          this.held.push([gate, item.value, item.key, origin, item.branch]);
        } catch (error) {
          this.fail(error);
        }
      },
    };
  }

  private add(step: Step, task: Task): Task {
    const onPressure = (full: boolean): void => void (this.fullSources += full ? 1 : -1);
    if (step.kind === 'source') this.sourceInputs.set(step.name, task.addInput(onPressure));
    this.tasks.push(task);
    return task;
  }

  private createTask(host: TaskHost, step: Step): Task {
    if (step.kind === 'sink') {
      const services = { publisher: this.environment.publisher, holdsLease: () => true };
      return new SinkTask({ ...host, clock: systemClock }, this.environment.sinkOf(step), services);
    }
    // Statelessness is judged on the whole topology, so a window amends as in a run even if later steps are left out.
    const { whole } = this.scope;
    return step.kind === 'operator' && isWindow(step)
      ? new WindowTask(host, step, isStatelessAfter(whole, step), this.filter)
      : createLocalTask(whole, host, step);
  }

  private hostFor(step: Step): TaskHost {
    const { environment, filter } = this;
    const startedAt = (): number | undefined => this.startedAt;
    return {
      ...localHost(),
      clock: { ...systemClock, now: () => this.now },
      get startedAt() {
        return startedAt();
      },
      context: { ...environment.contextOf(step), signal: this.life.signal },
      disk: this.disk,
      reject(_, reason, { tuple }) {
        if (filter.belongs(tuple.origin)) environment.onRejected(step.name, reason, tuple);
        return Promise.resolve();
      },
      onFailure: (error) => this.fail(error),
    };
  }

  private openFolder(name: string): DiskFolder {
    const folder = new DiskFolder(join(this.environment.scratch, name), 1, MAX_OPEN_TABLES);
    this.folders.push(folder);
    return folder;
  }
}

const isBusy = (task: Task): boolean =>
  task.inFlight > 0 || task.queued > 0 || task.isBehindWatermark || task.isHeld;
