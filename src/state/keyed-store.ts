import type { Meter } from '../platform/metrics/meter.js';
import { pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { groupOf, NO_KEY } from '../api/keys.js';
import type { StateSpec } from '../api/parts.js';
import type { SavedState, StateChunk } from '../api/snapshot.js';
import { rowsOf } from './changelog.js';
import {
  COMMON_GROUP,
  GROUPS,
  groupsOwnedBy,
  keyOfPage,
  maskOf,
  pageId,
  type Row,
  type Slot,
} from './row.js';
import { RowStore } from './row-store.js';
import { RETRY_MS, type StateDisk, type TablesOwner } from './tables.js';

/** A table's index also lists rows that have since changed. One search passes over so many blocks of them at most. */
const MAX_BLOCKS_SEARCHED = 64;
const CATCH_UP_MS = 20;

export interface StoreOwner extends TablesOwner {
  readonly instance: number;
  readonly parallelism: number;
  /** It has a broadcast input, so every key depends on the unkeyed row, which must stay. */
  readonly hasCommon: boolean;
  readonly meter: Meter;
  readonly disk?: StateDisk;
  reject(value: unknown, reason: string): void;
}

/** One task's state by key. Nothing is forgotten, unless the step states a time to live or a cap. */
export class KeyedStore {
  /** Why a flush is waiting, while it is. */
  writeError: string | undefined;
  size = 0;
  /** Converts a value that another implementation may have written. */
  private adopt: ((value: unknown) => unknown) | undefined;
  private readonly rows: RowStore;
  private readonly owned: number[];
  private readonly keysByGroup = GROUPS.map(() => 0);
  private readonly ttlMs: number;
  private readonly maxKeys: number;
  /** Keys that the tables list as the longest unused, and the time that they give. */
  private unused = { keys: [] as string[], touchedAt: 0 };

  constructor(
    spec: StateSpec,
    private readonly owner: StoreOwner,
  ) {
    this.ttlMs = spec.ttlMs ?? Infinity;
    this.maxKeys = spec.maxKeys ?? Infinity;
    this.owned = groupsOwnedBy(owner.instance, owner.parallelism);
    this.rows = new RowStore({
      ...owner,
      groups: this.owned,
      onUnencodable: (row, problem) => this.forgetUnencodable(row, problem),
    });
  }

  get keysInMemory(): number {
    return Math.min(this.size, this.rows.keys.size);
  }

  /** A key's row, for reading only. */
  peek(key: string): Row | undefined {
    return this.rows.find(key);
  }

  /** Finds a key's row for use at `now`. It is taken to have changed, since its value may be changed in place. */
  touch(key: string, now: number): Row | undefined {
    const row = this.rows.find(key);
    if (!row) return undefined;
    if (this.hasExpired(row, now)) return void this.expire(row);
    if (now > row.touchedAt) row.touchedAt = now;
    this.rows.change(row);
    this.rows.recency.renew(row);
    return row;
  }

  /** For a key that `touch` does not find. */
  create(key: string, now: number): Row {
    if (this.ttlMs < Infinity || this.maxKeys < Infinity) this.makeRoom(now);
    const row = this.rows.create(key);
    row.touchedAt = now;
    this.count(row.group, 1);
    return row;
  }

  remove(row: Row): void {
    for (const [name, slot] of row.named ?? []) this.removePages(row, name, slot);
    this.rows.delete(row);
    this.count(row.group, -1);
  }

  /** The unnamed value. */
  valueOf(row: Row): unknown {
    if (row.needsAdopting && this.adopt && row.value !== undefined) row.value = this.adopt(row.value);
    row.needsAdopting = false;
    return row.value;
  }

  /** One page of a key's list or map, which may then be changed in place. */
  page<T>({ key, group }: Row, name: string, number: number, empty: () => T): T {
    const id = pageId(key, name, number);
    const page = this.rows.find(id, group) ?? this.rows.create(id, group);
    this.rows.change(page);
    return (page.value ??= empty()) as T;
  }

  removePage({ key, group }: Row, name: string, number: number): void {
    this.rows.deletePage(pageId(key, name, number), group);
  }

  removePages(row: Row, name: string, { pages: [first, end] = [0, 0] }: Slot): void {
    for (let number = first; number < end; number++) this.removePage(row, name, number);
  }

  /** Call it after setting a timer of a row that has been touched. */
  schedule(row: Row): void {
    this.rows.timers.schedule(row);
  }

  /** The row with the earliest timer, if that is due by `time`. After a long search it asks to be called `again`. */
  firstDue(time: number): Row | 'again' | undefined {
    const { timers, tables } = this.rows;
    for (let blocks = 0; blocks < MAX_BLOCKS_SEARCHED; blocks++) {
      const first = timers.firstDue(time);
      const stored = tables?.earliest('dueAt') ?? Infinity;
      if (stored > time || stored >= (first?.dueAt ?? Infinity)) return first;
      for (const key of tables!.takeEarliest('dueAt')) {
        const row = this.rows.find(key);
        if (row?.dueAt === stored) this.rows.change(row);
      }
    }
    return 'again';
  }

  /** Values from tables are converted as they are read. After a switch, those in the changelog are converted `now`. */
  adoptWith(adopt: ((value: unknown) => unknown) | undefined, now: boolean): void {
    if (adopt && now) this.convert(adopt);
    this.adopt = adopt;
  }

  private convert(adopt: (value: unknown) => unknown): void {
    for (const row of this.rows.keys.values()) {
      row.needsAdopting = row.place < 0;
      if (row.needsAdopting || row.value === undefined) continue;
      row.value = adopt(row.value);
      this.rows.change(row);
    }
  }

  /** Some values, of the most recently used keys where those are known. */
  sample(count: number): unknown[] {
    const values: unknown[] = [];
    for (let row = this.rows.recency.newest; row && values.length < count; row = row.older) {
      if (row.value !== undefined) values.push(row.value);
    }
    if (values.length > 0) return values;
    for (const { value } of this.rows.keys.values())
      if (value !== undefined && values.push(value) === count) break;
    return values;
  }

  /** Call it between turns. Says whether input must wait for a `flush`. */
  endTurn(): boolean {
    return this.rows.endTurn();
  }

  /** As `flush`, if that needs no waiting. Says whether it did. */
  flushAtOnce(): boolean {
    return !this.rows.tables!.isBehind && this.rows.tryToFlush();
  }

  /** Moves changed rows to disk, waiting for room if need be. No work in flight may be able to change a value. */
  async flush(): Promise<void> {
    const { clock, signal } = this.owner;
    while (this.rows.tables!.isBehind && !signal.aborted) await pause(clock, CATCH_UP_MS, signal);
    while (!signal.aborted) {
      try {
        this.writeError = undefined;
        return this.rows.flush();
      } catch (error) {
        this.writeError = messageOf(error);
        this.owner.warn(`cannot write its state: ${messageOf(error)}; input is held back until it can`);
        await pause(clock, RETRY_MS, signal);
      }
    }
  }

  /** The state as it is when called. Resolves once the checkpoint store has the tables that it names. */
  async snapshot(): Promise<SavedState> {
    const { chunks, runs } = this.rows.snapshot();
    if (!runs) return { chunks };
    const keys = GROUPS.map((group) => (this.owned.includes(group) ? this.keysByGroup[group]! : 0));
    return { chunks, spilled: [{ keys, runs: await runs }] };
  }

  /** Opens the saved tables that hold its groups. It comes before `restore`. */
  async fetch({ spilled = [] }: SavedState): Promise<void> {
    const groups = new Set([...this.owned, COMMON_GROUP]);
    await this.rows.tables!.restore(
      spilled.flatMap(({ runs }) => runs),
      maskOf(groups),
    );
    for (const { keys } of spilled) for (const group of groups) this.count(group, keys[group]!);
  }

  /** Takes the owned groups' rows, and the unkeyed ones, which every instance shares. */
  restore(chunks: readonly StateChunk[]): void {
    const wanted = new Set([...this.owned, COMMON_GROUP]);
    const restored = GROUPS.map(() => new Map<string, Row>());
    let misplaced: Row | undefined;
    for (const chunk of chunks) {
      // Format 1 kept the unkeyed row in the group of its hash.
      if (!wanted.has(chunk.group) && chunk.group !== groupOf(NO_KEY)) continue;
      if (chunk.full) restored[chunk.group]!.clear();
      this.rows.changelog.noteSaved(chunk);
      for (const row of rowsOf(chunk)) {
        if (wanted.has(row.group)) restored[row.group]!.set(`${+row.isPage}${row.key}`, row);
        if (row.group !== chunk.group) misplaced = row;
      }
    }
    const isCounted = this.keysByGroup.map((keys) => keys > 0);
    for (const row of restored
      .flatMap((rows) => [...rows.values()])
      .sort((a, b) => a.touchedAt - b.touchedAt)) {
      this.rows.restore(row);
      if (!row.isPage && !row.deleted && !isCounted[row.group]) this.count(row.group, 1);
    }
    if (misplaced && misplaced.place >= 0) this.rows.change(misplaced);
  }

  private count(group: number, keys: number): void {
    this.keysByGroup[group]! += keys;
    this.size += keys;
  }

  private isProtected(row: Row): boolean {
    return this.owner.hasCommon && row.key === NO_KEY;
  }

  private hasExpired(row: Row, now: number): boolean {
    return now - row.touchedAt > this.ttlMs && row.dueAt === Infinity && !this.isProtected(row);
  }

  private expire(row: Row): void {
    this.owner.meter.expired++;
    this.remove(row);
  }

  private makeRoom(now: number): void {
    // Two at a time, so that expired keys leave faster than new ones come.
    for (let i = 0; i < 2; i++) {
      const row = this.longestUnused(now - this.ttlMs);
      if (!row) break;
      if (this.hasExpired(row, now)) this.expire(row);
    }
    const cap = this.maxKeys + (this.owner.hasCommon ? this.keysByGroup[COMMON_GROUP]! : 0);
    for (let row; this.size >= cap && (row = this.longestUnused(Infinity));) {
      this.owner.meter.evicted++;
      this.remove(row);
      this.owner.warn(
        `it has over ${this.maxKeys} keys, so the longest unused are forgotten; raise maxKeys to keep them`,
      );
    }
  }

  /** The longest unused key, if it was last used `before` that time, and a short search finds it. */
  private longestUnused(before: number): Row | undefined {
    const { tables, recency } = this.rows;
    for (let blocks = 0; tables; blocks++) {
      const { keys, touchedAt } = this.unused;
      for (; keys.length > 0; keys.pop()) {
        if (touchedAt >= before) return undefined;
        const row = this.rows.find(keys.at(-1)!);
        if (row?.touchedAt !== touchedAt || row.place >= 0 || this.isProtected(row)) continue;
        // A key that waits for a timer cannot expire, and is listed anew once that has fired.
        if (before === Infinity || row.dueAt === Infinity) return row;
      }
      const earliest = tables.earliest('touchedAt');
      if (earliest >= before) break;
      if (blocks === MAX_BLOCKS_SEARCHED) return undefined;
      this.unused = { keys: tables.takeEarliest('touchedAt'), touchedAt: earliest };
    }
    const row = recency.oldest && this.isProtected(recency.oldest) ? recency.oldest.newer : recency.oldest;
    return row && row.touchedAt < before ? row : undefined;
  }

  private forgetUnencodable(row: Row, problem: string): void {
    const key = row.isPage ? keyOfPage(row.key) : row.key;
    this.remove(this.rows.find(key)!);
    this.owner.reject({ key }, `the state of this key was forgotten, since ${problem}`);
  }
}
