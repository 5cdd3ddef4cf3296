import { setMaxListeners } from 'node:events';
import { Meter } from '../platform/metrics/meter.js';
import { type Deferred, deferred } from '../platform/async.js';
import { type Clock, systemClock } from '../platform/clock.js';
import type { TaskHost } from '../runtime/host.js';
import { nextArrival } from '../runtime/arrival.js';
import { createLocalTask, localSpecs, withSingleInstances } from '../runtime/local-wiring.js';
import type { OperatorTask } from '../runtime/operator-task.js';
import { SinkTask } from '../runtime/sink-task.js';
import type { Task } from '../runtime/task.js';
import { type Item, type OutputChannel, Tuple } from '../runtime/tuple.js';
import { wire } from '../runtime/wiring.js';
import type { Delivery, StepContext } from '../api/context.js';
import type { Step, Topology } from '../api/graph.js';
import { NO_KEY } from '../api/keys.js';
import { defineSink } from '../api/parts.js';
import { liveChunks, type RestoredState, type TaskSnapshot } from '../api/snapshot.js';
import { standInContext } from '../api/stand-in-context.js';

export interface Rejected {
  step: string;
  reason: string;
  value: unknown;
}

export interface LocalRunOptions {
  /** The time at the start. It moves only through `advance`. Default 0. */
  now?: number;
  context?: Partial<StepContext>;
}

const ignoreBackpressure = (): void => {};

/** A topology's real tasks in this process, one for each step, with no broker, no logs and captured sinks. */
export class LocalRun {
  now: number;
  startedAt: number | undefined;
  readonly rejected: Rejected[] = [];
  readonly warnings: string[] = [];
  readonly meters = new Map<string, Meter>();
  readonly deliveries = new Map<string, Delivery<unknown>[]>();
  /** By step, as are the maps above. */
  readonly tasks = new Map<string, Task>();
  private readonly sourceInputs = new Map<string, OutputChannel>();
  private readonly saved = new Map<string, RestoredState>();
  private lastArrival = -Infinity;
  private readonly clock: Clock = { ...systemClock, now: () => this.now };
  private readonly context: StepContext;
  private epoch = new AbortController();
  private checkpoint: (Deferred<void> & { missing: number }) | undefined;
  private failure: { error: unknown } | undefined;
  private unsaved = false;
  private barriers = 0;
  private isSettled = false;
  private position = 0;

  constructor(
    private readonly topology: Topology,
    options: LocalRunOptions = {},
  ) {
    this.now = options.now ?? 0;
    this.context = standInContext({ topology: topology.name, ...options.context });
    for (const { name, kind } of topology.steps) {
      this.meters.set(name, new Meter());
      if (kind === 'sink') this.deliveries.set(name, []);
    }
  }

  /** Starts every task from the last checkpoint. */
  async start(): Promise<void> {
    this.stop();
    this.epoch = new AbortController();
    this.isSettled = false;
    setMaxListeners(0, this.epoch.signal);
    const steps = this.topology.steps.map((step) => {
      // After a switch, a restart goes on with the implementation in use.
      const pinned = (this.tasks.get(step.name) as OperatorTask | undefined)?.implementation;
      return pinned ? { ...step, pinned } : step;
    });
    const topology = withSingleInstances({ ...this.topology, steps });
    const wired = await wire(topology, localSpecs(topology), {
      signal: this.epoch.signal,
      hostFor: ({ unit }) => this.hostFor(unit.step),
      stateOf: ({ unit }) => this.saved.get(unit.step),
      createTask: (host, step) => this.createTask(host, step),
    });
    await wired?.sinksOpened;
    if (this.failure) throw this.failure.error;
  }

  stop(): void {
    this.epoch.abort();
  }

  push(source: string, value: unknown): void {
    const input = this.sourceInputs.get(source);
    if (!input)
      throw new Error(`there is no source "${source}", only ${[...this.sourceInputs.keys()].join(', ')}`);
    if (this.isSettled) this.broadcast({ watermark: this.now, complete: this.now });
    this.isSettled = false;
    const arrival = (this.lastArrival = nextArrival(this.now, this.lastArrival));
    input.send(
      new Tuple(value, NO_KEY, { log: 'test', position: this.position++, at: this.now, arrival }, 0),
    );
  }

  /** Resolves when all input and due timers have been handled. */
  async settle(): Promise<void> {
    // For joins, all that is sent in this ms has now been sent. A further push takes that back.
    this.broadcast({ watermark: this.now, complete: this.now + 1 });
    this.isSettled = true;
    // A task that is held when the watermark comes fires its timers after the barrier, so repeat until quiet.
    do {
      await this.takeCheckpoint();
      await new Promise<void>((resolve) => this.clock.defer(resolve));
    } while (this.unsaved || [...this.tasks.values()].some((task) => task.isBehindWatermark));
  }

  private takeCheckpoint(): Promise<void> {
    if (this.failure) throw this.failure.error;
    this.checkpoint = { ...deferred(), missing: this.tasks.size };
    this.unsaved = false;
    this.broadcast({ barrier: ++this.barriers, final: false });
    return this.checkpoint.promise;
  }

  private broadcast(item: Item): void {
    for (const input of this.sourceInputs.values()) input.send({ ...item } as Item);
  }

  private createTask(host: TaskHost, step: Step): Task {
    const task = step.kind === 'sink' ? this.capturingSink(host) : createLocalTask(this.topology, host, step);
    this.tasks.set(step.name, task);
    if (step.kind === 'source') this.sourceInputs.set(step.name, task.addInput(ignoreBackpressure));
    return task;
  }

  private capturingSink(host: TaskHost): SinkTask {
    const deliveries = this.deliveries.get(host.context.step)!;
    const write = (batch: readonly Delivery<unknown>[]): Promise<void> =>
      Promise.resolve(void deliveries.push(...batch));
    const sink = defineSink('capture', { open: () => ({ write }) });
    const publisher = { connected: true, publish: () => Promise.resolve() };
    return new SinkTask(host, sink, { publisher, holdsLease: () => true });
  }

  private hostFor(step: string): TaskHost {
    const warn = (message: string): void => {
      if (this.warnings.at(-1) !== message) this.warnings.push(message);
    };
    return {
      clock: this.clock,
      startedAt: this.startedAt,
      meter: this.meters.get(step)!,
      context: { ...this.context, step, signal: this.epoch.signal, warn },
      reject: (value, reason) => Promise.resolve(void this.rejected.push({ step, reason, value })),
      onSnapshot: (_, snapshot) => this.save(step, snapshot),
      onChange: () => (this.unsaved = true),
      onFailure: (error) => {
        this.failure = { error };
        this.checkpoint?.reject(error);
      },
    };
  }

  private save(step: string, { state }: TaskSnapshot): void {
    if (state) {
      const chunks = liveChunks([...(this.saved.get(step)?.chunks ?? []), ...state.chunks]);
      this.saved.set(step, { implementations: [state.implementation], chunks });
    }
    if (--this.checkpoint!.missing === 0) this.checkpoint!.resolve();
  }
}
