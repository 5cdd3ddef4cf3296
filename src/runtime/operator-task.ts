import { KeyedStore } from '../state/keyed-store.js';
import type { StateReader } from '../state/query/reader.js';
import { StateView } from '../state/view.js';
import type { CurrentTuple, OperatorContext } from '../api/context.js';
import type { OperatorStep } from '../api/graph.js';
import { type PipeShape, refuseEarlyRead } from '../api/rxjs/pipe.js';
import type { RestoredState, TaskSnapshot } from '../api/snapshot.js';
import { arrivalOf } from './arrival.js';
import { AsyncStage } from './async-stage.js';
import type { TaskHost } from './host.js';
import type { Partitioner } from './partitioner.js';
import { PipeRunner } from './pipe-runner.js';
import { Task } from './task.js';
import { TimerService } from './timer-service.js';
import { internalTuple, type Origin, type Tuple } from './tuple.js';
import { Turns } from './turns.js';

/** A tuple that has waited longer than this since it was logged is not live. */
const MAX_LIVE_AGE_MS = 30_000;

/**
 * One instance of an operator step. `PipeRunner` runs the implementation's RxJS pipe, `Turns` tracks the tuple being
 * handled, `TimerService` fires timers and `KeyedStore` holds the state. The task connects them, and decides when the
 * implementation may be switched and the state flushed.
 */
export class OperatorTask extends Task {
  implementation = '';
  readonly store: KeyedStore | undefined;
  protected readonly turns = new Turns(this.host);
  private readonly runner = new PipeRunner(this, this.turns, (value, cause) => {
    this.turns.markUsed(cause);
    this.emit(value, cause);
  });
  readonly view: StateView;
  private readonly timers: TimerService | undefined;
  private readonly rejected = new WeakSet<Tuple>();
  private readonly replayed = new WeakSet<Origin>();
  /** A recovery builds a new task, so whatever it repeats was logged before this. */
  private readonly builtAt = Math.floor(this.host.clock.now());
  private isProcessing = false;
  private readsInstance = false;

  constructor(
    host: TaskHost,
    readonly step: OperatorStep,
    private readonly statelessDownstream: boolean,
    parallelism = step.parallelism,
  ) {
    super(host);
    const { clock, disk, meter, context } = host;
    const { state } = step.operator;
    this.store =
      state &&
      new KeyedStore(state, {
        instance: context.instance,
        parallelism,
        signal: context.signal,
        clock,
        disk,
        meter,
        hasCommon: step.inputs.some(({ broadcast }) => broadcast),
        warn: (message) => context.warn(message),
        reject: (value, reason) => this.reject(internalTuple(value, this.turns.current), reason),
      });
    this.view = new StateView(this.store, state?.timers ?? false, this.turns);
    this.timers = state?.timers ? new TimerService(this, this.turns, this.view) : undefined;
  }

  /** Restores the state and builds the pipe. The implementation must already be loaded. */
  start(implementation: string, restored?: RestoredState): void {
    if (restored) this.store?.restore(restored.chunks);
    this.use(implementation, restored?.implementations.some((used) => used !== implementation) ?? false);
  }

  /** While input waits, keys expire by the time of that input, as they will when the task reaches them. */
  stateReader(): StateReader | undefined {
    const isLagging = !this.hasCaughtUp || this.isHeld || this.queued > 0;
    const now = isLagging ? this.turns.triggerTime : this.clock.now();
    return this.store?.reader(now, this.step.pipe);
  }

  /** Whether another implementation could take over the state. */
  get canSwitch(): boolean {
    return !this.step.operator.implementations[this.implementation]!.irreversible && !this.meter.outOfTurn;
  }

  /** What the operator has done that may make a key's results depend on other keys, or on its number of instances. */
  get crossesKeys(): string | undefined {
    if (this.runner.holdsValues) return 'holds values outside its state';
    if (this.view.usesCommon) return 'uses state.common()';
    return this.readsInstance ? 'reads context.instance' : undefined;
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

  /** An input makes one dead letter, however many of its parts fail: replaying each letter would repeat every part. */
  override reject(part: Tuple, cause: unknown, partitioner?: Partitioner): void {
    const tuple = part.whole ?? part;
    this.turns.markUsed(tuple);
    if (this.rejected.has(tuple)) return;
    if (!tuple.isInternal) this.rejected.add(tuple);
    super.reject(tuple, cause, partitioner);
  }

  override redeliverInput(tuple: Tuple): void {
    this.replayed.add(tuple.origin);
    if (tuple.heldBy === undefined) return super.redeliverInput(tuple);
    this.meter.received++;
    this.turns.triggerTime = tuple.origin.at;
    if (this.runner.reinsert(tuple)) this.flushIfDue();
    else this.reject(tuple, 'the RxJS operators of the step are no longer those that held it');
  }

  override endWork(): void {
    if (this.inFlight === 1 && !this.isProcessing) this.countFiltered();
    super.endWork();
  }

  protected process(tuple: Tuple): void {
    if (this.runner.isCompleted) return this.meter.drop('step completed');
    this.turns.triggerTime = tuple.origin.at;
    // After a merge, a slower input may still bring tuples that arrived before this one.
    const { at } = tuple.origin;
    this.timers?.fireForKey(tuple.key, this.layout.isOrdered ? at : Math.min(at, this.watermark));
    this.isProcessing = true;
    this.turns.runInput(tuple, this.runner);
    this.isProcessing = false;
    if (this.inFlight === 0) this.countFiltered();
    this.flushIfDue();
  }

  /** The timers up to this time are due. */
  protected get timerTime(): number {
    return this.watermark;
  }

  protected override fireTimers(): boolean {
    return this.timers?.fireDue(this.timerTime, () => this.flushIfDue()) ?? true;
  }

  protected async snapshot(): Promise<TaskSnapshot> {
    const { implementation, store } = this;
    return { state: store && { implementation, ...(await store.snapshot()) } };
  }

  /** Lets a subclass observe `context.windowed`. */
  protected onWindowed?(tuple: Tuple, time: number): void;

  /** Call with no work in flight, since an input that has led to nothing by then never will. */
  private countFiltered(): void {
    const unused = this.turns.takeUnused();
    if (unused > 0 && !this.runner.holdsValues) this.meter.filtered += unused;
  }

  protected flushIfDue(): void {
    const { store } = this;
    // Flush at once if possible: holding the task fills the queues before it, and barriers wait behind those.
    if (!store?.endTurn() || (this.inFlight === 0 && store.tryFlush())) return;
    this.hold();
    // Work in flight may still change a value in place.
    this.whenIdle(() => void store.flush().then(() => this.release()));
  }

  private use(name: string, convertState: boolean): void {
    const implementation = this.step.operator.implementations[name]!;
    let isBuilt = false;
    const context = this.createContext((field) => (isBuilt ? this.turns : refuseEarlyRead(field)));
    this.clearStages();
    const output = implementation.build(context)(this.runner.input);
    isBuilt = true;
    this.store?.adoptWith(implementation.adopt, convertState);
    this.implementation = name;
    this.runner.run(output, context, (shape) => this.checkStateIsDeclared(shape));
  }

  private checkStateIsDeclared({ operators, timers }: PipeShape): void {
    if ((operators.length === 0 || this.store) && (!timers || this.timers)) return;
    const needed = timers ? '{ timers: true }' : '{}';
    throw new Error(
      `${operators.join(', ')} needs state, and the pipe could not be inspected before it ran: use defineOperator with \`state: ${needed}\``,
    );
  }

  private isLive({ origin }: Tuple): boolean {
    const { clock, context } = this.host;
    if (context.replaying || this.replayed.has(origin)) return false;
    return origin.at >= this.builtAt && clock.now() - origin.at <= MAX_LIVE_AGE_MS;
  }

  private createContext(turnsFor: (field: keyof CurrentTuple) => Turns): OperatorContext {
    const { host, turns } = this;
    const watermark = (): number => this.watermark;
    const isLive = (tuple: Tuple): boolean => this.isLive(tuple);
    const instance = (): number => {
      this.readsInstance = true;
      return host.context.instance;
    };
    return {
      ...host.context,
      get instance() {
        return instance();
      },
      get key() {
        return turnsFor('key').current.key;
      },
      get now() {
        return turnsFor('now').now();
      },
      get arrival() {
        return arrivalOf(turnsFor('arrival').current.origin);
      },
      get listeningSince() {
        const startedAt = Math.floor(host.startedAt ?? 0);
        return turnsFor('listeningSince').triggerTime >= startedAt ? startedAt : 0;
      },
      get isOverdue() {
        return turnsFor('isOverdue').triggerTime < watermark();
      },
      get isLive() {
        return isLive(turnsFor('isLive').current);
      },
      statelessDownstream: this.statelessDownstream,
      state: this.view.state,
      wakes: this.view.wakes,
      id: () => turns.current.id,
      windowed: (time) => this.onWindowed?.(turns.current, time),
      drop: (reason) => {
        turns.markUsed(turns.current);
        this.meter.drop(reason);
      },
      reject: (reason, { held } = {}) =>
        this.reject(held === undefined ? turns.current : internalTuple(held, turns.current), reason),
      async: (work, options) => new AsyncStage(this, turns, work, options).operator,
    };
  }
}
