import type { Observer } from 'rxjs';
import type { Clock } from '../../platform/clock.js';
import type { KeyedState, OperatorContext } from '../context.js';
import type { StageTimers } from './stage-timers.js';

/** Runs an action as part of handling one tuple, whose key, time and id its results take. */
export type Turn = (action: () => void) => void;

/** What durable operators need from the task that runs them. `PipeRunner` implements it. */
export interface PipeHost {
  readonly context: OperatorContext;
  /** A barrier waits for work between `beginWork` and `endWork`. `onPressure(true)` holds input back. */
  readonly task: {
    beginWork(): void;
    endWork(): void;
    onPressure(full: boolean): void;
    addStage(limit: number): (ms: number) => void;
    unfinished: number;
    clock: Clock;
  };
  isInTurn(): boolean;
  /** The turn of the tuple that most likely caused a value that arrives between turns. */
  lateTurn(value: unknown): Turn;
  /** A turn derived from the current one, with an id of its own. An error in it rejects `held`, if given. */
  fork(held?: { value: unknown; heldBy: string }): Turn;
  /** The turn of a timer of the current key. `cause` keeps ids apart where two are due at one time. */
  timerTurn(time: number, cause: number): Turn;
  /** A hash of the current tuple's id. */
  cause(): number;
}

/** What an operator does for the current key. */
export interface StageLogic {
  next(value: unknown): void;
  /** Called when the stage's timer is due. */
  onTimer?(): void;
  /** Called when the key's input has ended, as after `take`. By default the output ends too, once its work is done. */
  end?(): void;
  /** Handles an error from upstream, which otherwise rejects the tuple. */
  error?(error: unknown): void;
}

/** The durable form of one call of an operator, such as `scan(add, 0)`. */
export interface DurableOperator {
  /** `clock` is for a periodic timer, which counts from each key's first tuple. */
  keeps: 'nothing' | 'state' | 'timers' | 'clock';
  create(stage: Stage): StageLogic;
}

/** Where values come from: a stage, or the step's own input. */
export type Upstream = Stage | 'input';

/** One durable operator at one place in a pipe. A stage outlives its subscriptions, which every error ends. */
export class Stage {
  readonly downstream: Stage[] = [];
  /** The prefix of the names of the stage's state. Set once the pipe's shape is known. */
  id = '';
  logic: StageLogic = { next: (value) => this.emit(value) };
  output!: Observer<unknown>;
  /** The keys that have asynchronous work here. A barrier waits for that work, so this is never saved. */
  private readonly unfinished = new Map<string, { count: number; isEnding: boolean }>();
  private readonly handles = new Map<string, unknown>();

  constructor(
    readonly name: string,
    readonly keeps: DurableOperator['keeps'],
    readonly upstream: readonly Upstream[],
    readonly host: PipeHost,
    readonly timers: StageTimers,
  ) {
    for (const source of upstream) if (source !== 'input') source.downstream.push(this);
  }

  get now(): number {
    return this.host.context.now;
  }

  /** Whether the order of this stage's results can affect any state in the pipe. */
  get feedsState(): boolean {
    return this.downstream.some((next) => next.keeps !== 'nothing' || next.feedsState);
  }

  /** Whether asynchronous work upstream may still give this stage a value for `key`. */
  awaits(key: string): boolean {
    return this.upstream.some((from) => from !== 'input' && (from.unfinished.has(key) || from.awaits(key)));
  }

  follows(other: Stage): boolean {
    return this.upstream.some((from) => from === other || (from !== 'input' && from.follows(other)));
  }

  value<T>(name = 'value') {
    return this.once(name, (state, id) => state.named<T>(id));
  }

  list<T>() {
    return this.once('list', (state, id) => state.list<T>(id));
  }

  map<V>() {
    return this.once('map', (state, id) => state.map<V>(id));
  }

  /** Creates a handle on first use, and keeps it for the life of the stage. */
  once<T>(name: string, make: (state: KeyedState<unknown>, id: string) => T): T {
    if (!this.handles.has(name)) this.handles.set(name, make(this.host.context.state, `${this.id}.${name}`));
    return this.handles.get(name) as T;
  }

  /** Counts a value of the current key, and returns its index. */
  count(name = 'count'): number {
    const counter = this.value<number>(name);
    const index = counter.get() ?? 0;
    counter.set(index + 1);
    return index;
  }

  emit(value: unknown): void {
    this.output.next(value);
  }

  /** Emits a held value. An error downstream rejects that value, not the current input, so it is not lost. */
  release(value: unknown): void {
    this.host.fork({ value, heldBy: this.id })(() => this.emit(value));
  }

  /** Marks the start of asynchronous work for the current key. Timers downstream wait for it. */
  beginWork(): void {
    const { key } = this.host.context;
    if (!this.unfinished.has(key)) this.unfinished.set(key, { count: 0, isEnding: false });
    this.unfinished.get(key)!.count++;
  }

  /** Call before emitting a result of the key's oldest work. Nothing older can follow, so due timers may fire. */
  catchUp(): void {
    const { key } = this.host.context;
    const work = this.unfinished.get(key)!;
    this.unfinished.delete(key);
    this.timers.fire(this.now, this);
    this.unfinished.set(key, work);
  }

  endWork(): void {
    const { key } = this.host.context;
    const work = this.unfinished.get(key)!;
    if (--work.count > 0) return;
    this.unfinished.delete(key);
    this.timers.fire(this.now, this);
    if (work.isEnding) this.end();
  }

  /** Ends the current key's output once its work is done. */
  endWhenIdle(): void {
    const work = this.unfinished.get(this.host.context.key);
    if (work) work.isEnding = true;
    else this.end();
  }

  /** Ends the current key's output, which is RxJS's completion for that key alone. */
  end(): void {
    for (const next of this.downstream) {
      const { upstream, logic } = next;
      if (upstream.length > 1 && next.count('endedFeeders') + 1 < upstream.length) continue;
      if (logic.end) logic.end();
      else next.endWhenIdle();
    }
  }
}
