import { type Observable, Subject } from 'rxjs';
import { hashText } from '../platform/hash.js';
import type { KeyedState, NamedState } from '../api/context.js';
import { NO_KEY } from '../api/keys.js';
import { Pipe } from '../api/rxjs/pipe.js';
import { PagedList, PagedMap, PageSet } from './collections.js';
import type { KeyedStore } from './keyed-store.js';
import type { Row, Slot } from './row.js';

/** The name of the value and timer that `state` itself gives. */
const UNNAMED = '';
const MAX_NAME_LENGTH = 1_024;

/** Describes the tuple or timer that a task is handling. */
export interface KeyContext {
  /** Throws between turns. */
  key(): string;
  now(): number;
  /** The tuple has no key, and went to only one of the step's parallel instances. */
  isSpread(): boolean;
  /** A hash of the tuple's id. It keeps output ids unique if one timestamp fires twice. */
  cause(): number;
}

export interface DueTimer {
  key: string;
  /** Absent if the search was cut short before it found a timer. Firing then does nothing. */
  name?: string;
  time: number;
  cause: number;
}

function checkedName(name: string): string {
  if (typeof name === 'string' && name.length <= MAX_NAME_LENGTH) return name;
  throw new Error(`the name of a state must be text of at most ${MAX_NAME_LENGTH} characters`);
}

const slotOf = (row: Row | undefined, name: string): Slot | undefined =>
  name === UNNAMED ? row : row?.named?.get(name);

/** What an operator sees of its task's store: the values, lists, maps and timers of the current key. */
export class StateView {
  /** The operator has used the state that belongs to no key. */
  usesCommon = false;
  private readonly subjects = new Map<string, Subject<number>>();

  constructor(
    private readonly declaredStore: KeyedStore | undefined,
    private readonly hasTimers: boolean,
    private readonly current: KeyContext,
  ) {}

  /** `context.state`. */
  readonly state: KeyedState<unknown> = {
    ...this.valueState(UNNAMED),
    common: () => {
      this.current.key();
      this.usesCommon = true;
      const row = this.store.peek(NO_KEY);
      return row && this.store.valueOf(row);
    },
    named: <T>(name: string) =>
      ({ ...this.valueState(`v${checkedName(name)}`), wakes: this.wakesOf(`v${name}`) }) as NamedState<T>,
    list: (name) => new PagedList(this, `l${checkedName(name)}`),
    map: (name) => new PagedMap(this, `m${checkedName(name)}`),
  };

  /** `context.wakes`. */
  readonly wakes = this.wakesOf(UNNAMED);

  /** Storage for a structure that has an index of its own, as a `Timeline` has. */
  pages<T>(name: string): PageSet<T> {
    return new PageSet(this, `l${name}`);
  }

  /** The earliest timer that is due by `time`, of any key. */
  firstDue(time: number): DueTimer | undefined {
    const row = this.store.firstDue(time);
    if (row === 'again') return { key: NO_KEY, time, cause: 0 };
    return row && this.firstDueOf(row.key, time);
  }

  /** One key's earliest timer that is due by `until`. Ties are broken by name. */
  firstDueOf(key: string, until: number): DueTimer | undefined {
    const row = this.store.peek(key);
    const time = row?.dueAt ?? Infinity;
    if (!row || time > until || time === Infinity) return undefined;
    let first = row.wakeAt === time ? UNNAMED : undefined;
    for (const [name, { wakeAt }] of row.named ?? []) {
      if (wakeAt === time && (first === undefined || name < first)) first = name;
    }
    return { key, name: first, time, cause: slotOf(row, first!)!.cause };
  }

  /** Clears the timer and notifies the operator. Call in the timer's turn. */
  fire({ name, time }: DueTimer): void {
    if (name === undefined) return;
    this.clear(name, { value: false });
    this.subjects.get(name)?.next(time);
  }

  get store(): KeyedStore {
    if (!this.declaredStore) throw new Error('the operator must declare `state` to use it');
    return this.declaredStore;
  }

  /** The current key's row, marked as changed. */
  find(): Row | undefined {
    const { store, current } = this;
    const key = current.key();
    if (key === NO_KEY) this.usesCommon = true;
    if (current.isSpread()) {
      throw new Error(
        'a tuple with no key reaches one instance of a parallel step, so it can only read state.common(): give it a key with keyBy, or broadcast it',
      );
    }
    return store.touch(key, current.now());
  }

  findOrCreate(): Row {
    return this.find() ?? this.store.create(this.current.key(), this.current.now());
  }

  removeSlot(row: Row, name: string): void {
    if (row.named?.delete(name) && row.named.size === 0) row.named = undefined;
    if (row.isEmpty) this.store.remove(row);
  }

  private wakesOf(name: string): Observable<number> {
    if (!this.subjects.has(name)) this.subjects.set(name, new Subject());
    return Pipe.input(this.subjects.get(name)!);
  }

  private slotIn(row: Row, name: string): Slot {
    let slot = slotOf(row, name);
    if (!slot)
      (row.named ??= new Map()).set(name, (slot = { value: undefined, wakeAt: undefined, cause: 0 }));
    return slot;
  }

  /** Clears a slot's value, its timer or both. A key that has nothing left is removed. */
  private clear(name: string, { value = true, timer = true } = {}): void {
    const row = this.find();
    const slot = slotOf(row, name);
    if (!slot) return;
    if (value) slot.value = undefined;
    if (timer) slot.wakeAt = undefined;
    if (slot.value === undefined && slot.wakeAt === undefined) this.removeSlot(row!, name);
  }

  private valueState(name: string): Omit<NamedState<unknown>, 'wakes'> {
    const salt = name === UNNAMED ? 0 : hashText(name);
    return {
      get: () => {
        const row = this.find();
        return name === UNNAMED ? row && this.store.valueOf(row) : row?.named?.get(name)?.value;
      },
      set: (value) => {
        if (value === undefined) return this.clear(name, { timer: false });
        const row = this.findOrCreate();
        this.slotIn(row, name).value = value;
        if (name === UNNAMED) row.needsAdopting = false;
      },
      delete: () => this.clear(name),
      wakeAt: (time) => {
        if (!this.hasTimers) throw new Error('the operator must declare `state.timers` to use wakeAt');
        if (Number.isNaN(time)) throw new Error('wakeAt needs a time, and got NaN');
        if (time === undefined || time === Infinity) return this.clear(name, { value: false });
        const row = this.findOrCreate();
        const slot = this.slotIn(row, name);
        if (Math.ceil(time) === slot.wakeAt) return;
        // Always in the future, so that a timer which sets itself again cannot loop.
        slot.wakeAt = Math.max(Math.ceil(time), this.current.now() + 1);
        slot.cause = this.current.cause() ^ salt;
        this.store.schedule(row);
      },
    };
  }
}
