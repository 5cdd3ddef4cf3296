import type { Observer } from 'rxjs';
import type { KeyedState } from '../context.js';
import type { Alarms } from './alarms.js';
import type { PipeHost } from './host.js';

/** What an operator does for the current key. */
export interface Behaviour {
  next(value: unknown): void;
  /** Its alarm is due. */
  alarm?(): void;
  /** The key's input has ended, as after `take`. By default its output ends too, once its work is done. */
  end?(): void;
  /** Handles an error from upstream, which otherwise rejects the tuple. */
  error?(error: unknown): void;
}

/** The durable form of one call of an operator, such as `scan(add, 0)`. */
export interface Durable {
  /** `clock` is for a periodic timer, which counts from each key's first tuple. */
  keeps: 'nothing' | 'state' | 'timers' | 'clock';
  create(stage: Stage): Behaviour;
}

/** Where values come from: a stage, or the step's own input. */
export type Feeder = Stage | 'input';

/** One durable operator at one place in a pipe. It outlives subscriptions, which every error ends. */
export class Stage {
  readonly followers: Stage[] = [];
  /** What the names of its state start with. Set once the pipe's shape is known. */
  id = '';
  behaviour: Behaviour = { next: (value) => this.emit(value) };
  output!: Observer<unknown>;
  /** The keys that have asynchronous work here. A barrier waits for that work, so this is never saved. */
  private readonly unfinished = new Map<string, { count: number; isEnding: boolean }>();
  private readonly views = new Map<string, unknown>();

  constructor(
    readonly name: string,
    readonly keeps: Durable['keeps'],
    readonly feeders: readonly Feeder[],
    readonly host: PipeHost,
    readonly alarms: Alarms,
  ) {
    for (const feeder of feeders) if (feeder !== 'input') feeder.followers.push(this);
  }

  get now(): number {
    return this.host.context.now;
  }

  /** Whether the order of its results can change some state in this pipe. */
  get feedsState(): boolean {
    return this.followers.some((follower) => follower.keeps !== 'nothing' || follower.feedsState);
  }

  /** Whether asynchronous work upstream may still give it a value for `key`. */
  awaits(key: string): boolean {
    return this.feeders.some((from) => from !== 'input' && (from.unfinished.has(key) || from.awaits(key)));
  }

  follows(other: Stage): boolean {
    return this.feeders.some((from) => from === other || (from !== 'input' && from.follows(other)));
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

  /** Makes a thing on first use, and keeps it for as long as the stage. */
  once<T>(name: string, make: (state: KeyedState<unknown>, id: string) => T): T {
    if (!this.views.has(name)) this.views.set(name, make(this.host.context.state, `${this.id}.${name}`));
    return this.views.get(name) as T;
  }

  /** Counts a value of the current key, and gives its index. */
  count(name = 'count'): number {
    const counter = this.value<number>(name);
    const index = counter.get() ?? 0;
    counter.set(index + 1);
    return index;
  }

  emit(value: unknown): void {
    this.output.next(value);
  }

  /** Emits what was held. If it fails further on, it is what gets rejected, and so is not lost. */
  release(value: unknown): void {
    this.host.fork({ value, heldBy: this.id })(() => this.emit(value));
  }

  /** Notes asynchronous work for the current key. Alarms downstream wait for it. */
  beginWork(): void {
    const { key } = this.host.context;
    if (!this.unfinished.has(key)) this.unfinished.set(key, { count: 0, isEnding: false });
    this.unfinished.get(key)!.count++;
  }

  /** Call it before a result of the key's oldest work: nothing older is still to come, so alarms may ring. */
  catchUp(): void {
    const { key } = this.host.context;
    const work = this.unfinished.get(key)!;
    this.unfinished.delete(key);
    this.alarms.ring(this.now, this);
    this.unfinished.set(key, work);
  }

  endWork(): void {
    const { key } = this.host.context;
    const work = this.unfinished.get(key)!;
    if (--work.count > 0) return;
    this.unfinished.delete(key);
    this.alarms.ring(this.now, this);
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
    for (const follower of this.followers) {
      const { feeders, behaviour } = follower;
      if (feeders.length > 1 && follower.count('endedFeeders') + 1 < feeders.length) continue;
      if (behaviour.end) behaviour.end();
      else follower.endWhenIdle();
    }
  }
}
