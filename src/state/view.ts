import { type Observable, Subject } from 'rxjs';
import { hashText } from '../platform/hash.js';
import type { KeyedState, ListState, MapState, NamedState } from '../topology/context.js';
import { NO_KEY } from '../topology/keys.js';
import { Pipe } from '../topology/rxjs/pipe.js';
import type { Entry, KeyedStore, Slot } from './keyed-store.js';

/** The name of the value and timer that `state` itself gives. */
const UNNAMED = '';

/** The tuple or timer that a task is handling. */
export interface Turn {
  /** Throws between turns. */
  key(): string;
  now(): number;
  /** A hash of the tuple. It keeps output ids unique if one timestamp fires twice. */
  cause(): number;
}

export interface DueTimer {
  key: string;
  name: string;
  time: number;
  cause: number;
}

/** What an operator sees of its task's store: the values, lists, maps and timers of the current key. */
export class StateView {
  private readonly subjects = new Map<string, Subject<number>>();

  constructor(
    private readonly declared: KeyedStore | undefined,
    private readonly hasTimers: boolean,
    private readonly turn: Turn,
  ) {}

  /** `context.state`. */
  readonly state: KeyedState<unknown> = {
    ...this.valueOf(UNNAMED),
    common: () => (this.turn.key(), this.store.peek(NO_KEY)?.slots.get(UNNAMED)?.value),
    named: <T>(name: string) =>
      ({ ...this.valueOf(`v${name}`), wakes: this.wakesOf(`v${name}`) }) as NamedState<T>,
    list: (name) => this.listOf(`l${name}`),
    map: (name) => this.mapOf(`m${name}`),
  };

  /** `context.wakes`. */
  readonly wakes = this.wakesOf(UNNAMED);

  /** The earliest timer that is due by `time`, of any key. */
  firstDue(time: number): DueTimer | undefined {
    const entry = this.store.firstDue(time);
    return entry && this.firstDueOf(entry.key, time);
  }

  /** One key's earliest timer that is due by `time`. Ties go by name. */
  firstDueOf(key: string, time: number): DueTimer | undefined {
    const entry = this.store.peek(key);
    if (entry?.wakeAt === undefined || entry.wakeAt > time) return undefined;
    const [name] = [...entry.slots.keys()].filter((n) => entry.slots.get(n)!.wakeAt === entry.wakeAt).sort();
    return { key, name: name!, time: entry.wakeAt, cause: entry.slots.get(name!)!.cause };
  }

  /** Clears the timer and tells the operator. Call it in the timer's turn. */
  fire({ name, time }: DueTimer): void {
    this.update(name, (slot) => (slot.wakeAt = undefined));
    this.subjects.get(name)?.next(time);
  }

  private get store(): KeyedStore {
    if (!this.declared) throw new Error('the operator must declare `state` to use it');
    return this.declared;
  }

  private wakesOf(name: string): Observable<number> {
    if (!this.subjects.has(name)) this.subjects.set(name, new Subject());
    return Pipe.input(this.subjects.get(name)!);
  }

  private find(): Entry | undefined {
    return this.store.touch(this.turn.key(), this.turn.now());
  }

  private update(name: string, change: (slot: Slot) => void): void {
    const entry = this.find() ?? this.store.create(this.turn.key(), this.turn.now());
    const slot = entry.slots.get(name) ?? { value: undefined, wakeAt: undefined, cause: 0 };
    change(slot);
    if (slot.value === undefined && slot.wakeAt === undefined) entry.slots.delete(name);
    else entry.slots.set(name, slot);
    const times = [...entry.slots.values()].flatMap(({ wakeAt }) => wakeAt ?? []);
    this.store.setTimer(entry, times.length > 0 ? Math.min(...times) : undefined);
    if (entry.slots.size === 0) this.store.remove(entry);
  }

  private valueOf(name: string): Omit<NamedState<unknown>, 'wakes'> {
    const salt = name === UNNAMED ? 0 : hashText(name);
    return {
      get: () => this.find()?.slots.get(name)?.value,
      set: (value) => this.update(name, (slot) => (slot.value = value)),
      delete: () => this.find() && this.update(name, (slot) => (slot.value = slot.wakeAt = undefined)),
      wakeAt: (time) => {
        if (!this.hasTimers) throw new Error('the operator must declare `state.timers` to use wakeAt');
        if (Number.isNaN(time)) throw new Error('wakeAt needs a time, and got NaN');
        if (time === undefined && !this.find()) return;
        this.update(name, (slot) => {
          if (time === undefined) return void (slot.wakeAt = undefined);
          if (Math.ceil(time) === slot.wakeAt) return;
          // Always in the future, so that a timer which sets itself again cannot loop.
          slot.wakeAt = Math.max(Math.ceil(time), this.turn.now() + 1);
          slot.cause = this.turn.cause() ^ salt;
        });
      },
    };
  }

  private listOf<T>(name: string): ListState<T> {
    const held = this.valueOf(name) as NamedState<T[]>;
    return {
      get length() {
        return held.get()?.length ?? 0;
      },
      push: (item) => void (held.get()?.push(item) ?? held.set([item])),
      first: () => held.get()?.[0],
      shift: () => {
        const items = held.get();
        if (items?.length === 1) held.delete();
        return items?.shift();
      },
      clear: () => held.delete(),
      [Symbol.iterator]: () => (held.get() ?? []).values(),
    };
  }

  private mapOf<V>(name: string): MapState<V> {
    const held = this.valueOf(name) as NamedState<Map<string, V>>;
    return {
      get size() {
        return held.get()?.size ?? 0;
      },
      get: (key) => held.get()?.get(key),
      has: (key) => held.get()?.has(key) ?? false,
      set: (key, value) => void (held.get()?.set(key, value) ?? held.set(new Map([[key, value]]))),
      delete: (key) => {
        const existed = held.get()?.delete(key) ?? false;
        if (held.get()?.size === 0) held.delete();
        return existed;
      },
      entries: () => (held.get() ?? new Map<string, V>()).entries(),
      clear: () => held.delete(),
    };
  }
}
