import type { Observable, Observer, Subscription } from 'rxjs';
import { hashText } from '../platform/hash.js';
import { KeyedStore } from '../state/keyed-store.js';
import { type DueTimer, StateView } from '../state/view.js';
import type { OperatorContext } from '../api/context.js';
import type { OperatorStep } from '../api/graph.js';
import { NO_KEY } from '../api/keys.js';
import type { PipeHost, Turn } from '../api/rxjs/host.js';
import { Pipe } from '../api/rxjs/pipe.js';
import type { RestoredState, TaskSnapshot } from '../api/snapshot.js';
import { arrivalOf } from './arrival.js';
import { AsyncStage, type Turns } from './async-stage.js';
import { Feed } from './feed.js';
import type { TaskHost } from './host.js';
import { LateCauses } from './late-causes.js';
import type { Partitioner } from './partitioner.js';
import { SLICE_MS, Task } from './task.js';
import { forkBranch, Tuple } from './tuple.js';

function internal(value: unknown, { key, origin, branch }: Pick<Tuple, 'key' | 'origin' | 'branch'>): Tuple {
  const tuple = new Tuple(value, key, origin, branch);
  tuple.isInternal = true;
  return tuple;
}

/** Runs one implementation of an operator as an RxJS pipe, and holds its state. */
export class OperatorTask extends Task {
  implementation = '';
  readonly store: KeyedStore | undefined;
  private readonly input = new Feed<unknown>();
  private readonly rejected = new WeakSet<Tuple>();
  private readonly view: StateView;
  private readonly hasTimers: boolean;
  private subscription: Subscription | undefined;
  private pipe: Pipe | undefined;
  /** The tuple being handled, or between turns the newest one. */
  private current: Tuple;
  /** The newest tuple's time, or the watermark: what brought on this turn, even if it is a timer's. */
  private reached = 0;
  private inTurn = false;
  private completed = false;
  private lateCauses: LateCauses | undefined;

  constructor(
    host: TaskHost,
    readonly step: OperatorStep,
    private readonly statelessDownstream: boolean,
  ) {
    super(host);
    const { instance, signal } = host.context;
    const { state } = step.operator;
    this.store =
      state &&
      new KeyedStore(state, {
        instance,
        parallelism: step.parallelism,
        signal,
        clock: host.clock,
        disk: host.disk,
        hasCommon: step.inputs.some(({ broadcast }) => broadcast),
        meter: host.meter,
        warn: (message) => host.context.warn(message),
        reject: (value, reason) => this.reject(internal(value, this.current), reason),
      });
    this.hasTimers = state?.timers ?? false;
    this.view = new StateView(this.store, this.hasTimers, {
      key: () => {
        if (!this.inTurn) throw new Error('state can be used only while a tuple or timer is being handled');
        return this.current.key;
      },
      now: () => Math.floor(this.current.origin.at),
      cause: () => this.cause(),
      isSpread: () => this.current.isSpread,
    });
    this.current = this.timerTuple(NO_KEY, Math.floor(host.clock.now()), 0);
    signal.addEventListener('abort', () => {
      this.subscription?.unsubscribe();
      this.lateCauses?.stop();
    });
  }

  /** Restores the state and builds the pipe. The implementation must be loaded. */
  start(implementation: string, restored?: RestoredState): void {
    if (restored) this.store?.restore(restored.chunks);
    this.use(implementation, restored?.implementations.some((used) => used !== implementation) ?? false);
  }

  /** Whether the state allows a change of implementation. */
  get canSwitch(): boolean {
    return !this.step.operator.implementations[this.implementation]!.irreversible && !this.meter.outOfTurn;
  }

  /** Changes to a loaded implementation between two tuples, once the work in flight has drained. */
  switchTo(implementation: string): Promise<void> {
    this.hold();
    return new Promise<void>((resolve) => this.whenIdle(resolve))
      .then(() => {
        if (this.stopped || implementation === this.implementation) return;
        if (!this.canSwitch) throw new Error(`the state of "${this.implementation}" cannot be converted`);
        this.use(implementation, true);
        this.noteChange();
      })
      .finally(() => this.release());
  }

  protected process(tuple: Tuple): void {
    if (this.completed) return this.meter.drop('step completed');
    this.reached = tuple.origin.at;
    if (this.hasTimers) this.fireTimersOf(tuple.key, tuple.origin.at);
    this.beginTurn(tuple);
    this.pipe!.noteTuple();
    if (this.lateCauses) this.lateCauses.follow(tuple, () => this.input.next(tuple.value));
    else this.input.next(tuple.value);
    this.inTurn = false;
    this.flushIfDue();
  }

  /** An input makes one letter, however many of its parts fail: a replay would repeat them all for each letter. */
  override reject(part: Tuple, cause: unknown, route?: Partitioner): void {
    const tuple = part.whole ?? part;
    if (this.rejected.has(tuple)) return;
    if (!tuple.isInternal) this.rejected.add(tuple);
    super.reject(tuple, cause, route);
  }

  override takeAgain(tuple: Tuple): void {
    if (tuple.heldBy === undefined) return super.takeAgain(tuple);
    this.meter.received++;
    const stage = this.pipe!.find(tuple.heldBy);
    if (!stage) return this.reject(tuple, 'the RxJS operators of the step are no longer those that held it');
    this.reached = tuple.origin.at;
    this.turns.resume(tuple, () => stage.emit(tuple.value));
    this.flushIfDue();
  }

  private flushIfDue(): void {
    const { store } = this;
    // Holding the task fills the queues before it, and barriers then wait behind them.
    if (!store?.endTurn() || (this.inFlight === 0 && store.flushAtOnce())) return;
    this.hold();
    // Work in flight may still change a value in place.
    this.whenIdle(() => void store.flush().then(() => this.release()));
  }

  protected onWindowed?(tuple: Tuple, time: number): void;

  protected async snapshot(): Promise<TaskSnapshot> {
    const { implementation, store } = this;
    return { state: store && { implementation, ...(await store.snapshot()) } };
  }

  protected override fireTimers(): boolean {
    if (!this.hasTimers) return true;
    const start = this.clock.monotonic();
    this.reached = this.watermark;
    for (let due; (due = this.view.firstDue(this.watermark)); this.fire(due), this.flushIfDue()) {
      if (this.isHeld) return false;
      if (this.clock.monotonic() - start > SLICE_MS) {
        this.wake();
        return false;
      }
    }
    return true;
  }

  /** A key's timers and tuples stay in order of time, however watermarks happen to fall. */
  private fireTimersOf(key: string, time: number): void {
    for (let due; (due = this.view.firstDueOf(key, time));) this.fire(due);
  }

  private fire(due: DueTimer): void {
    this.noteChange();
    this.turns.resume(this.timerTuple(due.key, due.time, due.cause), () => this.view.fire(due));
  }

  private timerTuple(key: string, time: number, branch: number): Tuple {
    const { step, node, onEach } = this.host.context;
    const owner = onEach ? `${step}@${node}` : step;
    const log = `t${hashText(owner + key).toString(36)}${hashText(key + owner).toString(36)}`;
    return internal({ key, time }, { key, origin: { log, position: time, at: time }, branch });
  }

  private beginTurn(tuple: Tuple): void {
    this.current = tuple;
    this.inTurn = true;
  }

  private readonly turns: Turns = {
    task: this,
    current: () => this.current,
    resume: (tuple, action) => {
      const { current, inTurn } = this;
      this.beginTurn(tuple);
      action();
      this.current = current;
      this.inTurn = inTurn;
    },
  };

  private use(name: string, convertState: boolean): void {
    const implementation = this.step.operator.implementations[name]!;
    const context = this.createContext();
    const output = implementation.build(context)(this.input.values);
    this.store?.adoptWith(implementation.adopt, convertState);
    this.subscription?.unsubscribe();
    this.implementation = name;
    this.pipe?.close();
    const pipe = (this.pipe = new Pipe(this.createPipeHost(context)));
    this.subscribe(output);
    if (pipe.refusal) throw new Error(pipe.refusal);
    const { operators, timers } = pipe.shape;
    if ((operators.length > 0 && !this.store) || (timers && !this.hasTimers)) {
      const needed = timers ? '{ timers: true }' : '{}';
      throw new Error(
        `${operators.join(', ')} needs state, and the pipe could not be inspected before it ran: use defineOperator with \`state: ${needed}\``,
      );
    }
    pipe.open();
  }

  private subscribe(output: Observable<unknown>): void {
    const isDeploying = !this.subscription;
    const refusals: unknown[] = [];
    let subscribing = true;
    const observer: Observer<unknown> = {
      next: (value) => {
        if (value instanceof Promise) this.refusePromise(value);
        else if (this.inTurn) this.emit(value, this.current);
        else this.emitOutOfTurn(value, subscribing);
      },
      complete: () => (this.completed = true),
      error: (error) => {
        if (subscribing) return isDeploying ? void refusals.push(error) : this.host.onFailure(error);
        // An error ends an RxJS pipe, and must cost only the tuple that caused it.
        const cause = this.inTurn ? this.current : (this.lateCauses?.causeOf(undefined) ?? this.current);
        this.reject(cause, error);
        this.subscription!.unsubscribe();
        this.pipe!.isResuming = (cause.whole ?? cause).heldBy !== undefined;
        this.subscribe(output);
        this.pipe!.isResuming = false;
      },
    };
    this.subscription = this.pipe!.wire(() => output.subscribe(observer));
    subscribing = false;
    if (refusals.length > 0) throw refusals[0];
  }

  private refusePromise(promise: Promise<unknown>): void {
    // Left unhandled, its failure would end the process.
    promise.catch(() => {});
    this.reject(this.current, 'the step gave a promise: use context.async for asynchronous work');
  }

  private emitOutOfTurn(value: unknown, subscribing: boolean): void {
    if (!this.meter.outOfTurn && !this.pipe!.hasVolatile) {
      this.host.context.warn(
        "it emits outside its input's call, so what it holds is not checkpointed; use context.async or a window",
      );
    }
    this.meter.outOfTurn = true;
    if (!subscribing) this.lateCauses ??= new LateCauses();
    this.emit(value, this.lateCauses?.causeOf(value) ?? this.current);
  }

  private createPipeHost(context: OperatorContext): PipeHost {
    const salt = hashText(`${context.step} rxjs`);
    const turnOf =
      (tuple: Tuple): Turn =>
      (action) =>
        this.turns.resume(tuple, action);
    return {
      context,
      isInTurn: () => this.inTurn,
      lateTurn: (value) => {
        this.noteChange();
        this.meter.outOfTurn = true;
        return turnOf((this.lateCauses ??= new LateCauses()).causeOf(value) ?? this.current);
      },
      fork: (held) => {
        const { current } = this;
        const branch = forkBranch(current.branch, salt, current.emitted++);
        const tuple = new Tuple((held ?? current).value, current.key, current.origin, branch);
        tuple.isSpread = current.isSpread;
        if (held) tuple.heldBy = held.heldBy;
        else tuple.whole = current.whole ?? current;
        return turnOf(tuple);
      },
      timerTurn: (time, cause) => turnOf(this.timerTuple(this.current.key, time, cause)),
      cause: () => this.cause(),
      beginWork: () => this.beginWork(),
      // The end of work lets timers fire, which must not happen in the middle of a turn.
      endWork: () => (this.inTurn ? this.clock.defer(() => this.endWork()) : this.endWork()),
      onPressure: this.onPressure,
      after: (ms, action) => this.clock.after(ms, action),
    };
  }

  /** A hash of the current tuple's id. */
  private cause(): number {
    const { branch, origin } = this.current;
    return forkBranch(branch, origin.position, origin.at | 0);
  }

  private createContext(): OperatorContext {
    const current = (): Tuple => this.current;
    const isOverdue = (): boolean => this.reached < this.watermark;
    const listeningSince = (): number => {
      const startedAt = Math.floor(this.host.startedAt ?? 0);
      return this.reached >= startedAt ? startedAt : 0;
    };
    return {
      ...this.host.context,
      get key() {
        return current().key;
      },
      get now() {
        return Math.floor(current().origin.at);
      },
      get arrival() {
        return arrivalOf(current().origin);
      },
      get listeningSince() {
        return listeningSince();
      },
      get isOverdue() {
        return isOverdue();
      },
      statelessDownstream: this.statelessDownstream,
      state: this.view.state,
      wakes: this.view.wakes,
      id: () => this.current.id,
      windowed: (time) => this.onWindowed?.(this.current, time),
      drop: (reason) => this.meter.drop(reason),
      reject: (reason, { held } = {}) =>
        this.reject(held === undefined ? this.current : internal(held, this.current), reason),
      async: (work, options) => new AsyncStage(this.turns, work, options).operator,
    };
  }
}
