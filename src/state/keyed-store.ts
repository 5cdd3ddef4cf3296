// Keyed state: the values, lists, maps and timers that a task keeps for each key.
//
//   StateView      what an operator sees: the state of the current key
//   KeyedStore     one task's keys: time to live, cap, key groups, snapshot and restore
//   RowStore       finds a row in the node's cache or in the backend, and decides when to flush
//   Memtable       the rows used since the last flush; checkpoints carry them as a changelog
//   StateBackend   the flushed rows. `LsmTree` keeps them in immutable sorted tables, and compacts those
//   query/         reads all this from outside, for `freshet state`
//
// Invariants:
// - Nothing is forgotten unless the step sets a time to live or a cap.
// - Each key belongs to one key group, and each key group to one instance of the step. Rescaling moves whole groups.
// - A row that is used joins the memtable, because its value may be changed in place. Only rows outside the memtable
//   can be evicted from the cache, and the backend has those.
// - The newest version of a row wins: the memtable's, and then that of the newest table. A deleted row stays as a
//   tombstone for as long as a table may hold an older version.
// - A checkpoint is a list of tables plus the changelog since the last flush. It is complete only when the checkpoint
//   store has every table that it lists. A node's own table files are a cache, and are never synced.
// - Small state never fills the memtable, so it opens no file and travels wholly inside its checkpoints.
import type { Meter } from '../platform/metrics/meter.js';
import { pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { groupOf, NO_KEY } from '../api/keys.js';
import type { StateSpec } from '../api/parts.js';
import type { QuerySpec, SavedState, StateChunk } from '../api/snapshot.js';
import { AlertIndex } from './alert-index.js';
import { decodeChunk } from './changelog.js';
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
import { StateReader } from './query/reader.js';
import { RowStore } from './row-store.js';
import { RETRY_MS, type StateDisk, type TaskServices } from './lsm-tree.js';

/**
 * The backend's time index also lists rows that have since changed. One search skips at most this many blocks of them.
 */
const MAX_BLOCKS_SEARCHED = 64;
const STALL_POLL_MS = 20;

export interface KeyedStoreOptions extends TaskServices {
  readonly instance: number;
  readonly parallelism: number;
  /** The step has a broadcast input. Every key then depends on the unkeyed row, which must never be forgotten. */
  readonly hasCommon: boolean;
  readonly meter: Meter;
  readonly disk?: StateDisk;
  reject(value: unknown, reason: string): void;
}

/** One task's state by key. */
export class KeyedStore {
  /** The error that is holding up a flush, if any. */
  writeError: string | undefined;
  size = 0;
  /** Present if the step declares `state.alert`. */
  readonly alerts: AlertIndex | undefined;
  /** Converts a value that another implementation may have written. */
  private adopt: ((value: unknown) => unknown) | undefined;
  private readonly rows: RowStore;
  private readonly owned: number[];
  private readonly keysByGroup = GROUPS.map(() => 0);
  private readonly ttlMs: number;
  private readonly maxKeys: number;
  private readonly query: QuerySpec | undefined;
  /** Keys that the backend lists as least recently used, and the time that it lists for them. */
  private lruCandidates = { keys: [] as string[], touchedAt: 0 };

  constructor(
    spec: StateSpec,
    private readonly options: KeyedStoreOptions,
  ) {
    this.ttlMs = spec.ttlMs ?? Infinity;
    this.maxKeys = spec.maxKeys ?? Infinity;
    const { ttlMs, show } = spec;
    if (ttlMs !== undefined || show) this.query = { ttlMs, show, keepsCommon: options.hasCommon };
    this.alerts = spec.alert && new AlertIndex(spec.alert, options);
    this.owned = groupsOwnedBy(options.instance, options.parallelism);
    this.rows = new RowStore({
      ...options,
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

  /** For a query between turns, which sees no key that has expired by `now`. */
  reader(now: number, pipe: string | undefined): StateReader {
    return new StateReader(this.rows, { ...this.query, pipe }, now, this.alerts);
  }

  /** Finds a key's row for use at `now`, and marks it as changed, because its value may be changed in place. */
  touch(key: string, now: number): Row | undefined {
    const row = this.rows.find(key);
    if (!row) return undefined;
    if (this.hasExpired(row, now)) return void this.expire(row);
    if (now > row.touchedAt) row.touchedAt = now;
    this.rows.change(row);
    this.rows.memtable.lru.renew(row);
    this.alerts?.watch(row);
    return row;
  }

  /** Creates the row of a key that `touch` did not find. */
  create(key: string, now: number): Row {
    if (this.ttlMs < Infinity || this.maxKeys < Infinity) this.makeRoom(now);
    const row = this.rows.create(key);
    row.touchedAt = now;
    this.count(row.group, 1);
    this.alerts?.watch(row);
    return row;
  }

  remove(row: Row): void {
    this.alerts?.watch(row);
    for (const [name, slot] of row.named ?? []) this.removePages(row, name, slot);
    this.rows.delete(row);
    this.count(row.group, -1);
  }

  /** The row's unnamed value, converted for the current implementation if necessary. */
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

  /** Call after setting a timer in a touched row. */
  schedule(row: Row): void {
    this.rows.memtable.timers.schedule(row);
  }

  /** The row with the earliest timer, if that is due by `time`. `again` means that a long search was cut short. */
  firstDue(time: number): Row | 'again' | undefined {
    const { memtable, backend } = this.rows;
    for (let blocks = 0; blocks < MAX_BLOCKS_SEARCHED; blocks++) {
      const first = memtable.timers.firstDue(time);
      const stored = backend?.earliest('dueAt') ?? Infinity;
      if (stored > time || stored >= (first?.dueAt ?? Infinity)) return first;
      for (const key of backend!.takeEarliest('dueAt')) {
        const row = this.rows.find(key);
        if (row?.dueAt === stored) this.rows.change(row);
      }
    }
    return 'again';
  }

  /** Sets the state converter. Flushed values are converted as they are read, and with `now` the memtable's at once. */
  adoptWith(adopt: ((value: unknown) => unknown) | undefined, now: boolean): void {
    if (adopt && now) this.convert(adopt);
    this.adopt = adopt;
  }

  private convert(adopt: (value: unknown) => unknown): void {
    for (const row of this.rows.keys.values()) {
      row.needsAdopting = row.memtableIndex < 0;
      if (row.needsAdopting || row.value === undefined) continue;
      row.value = adopt(row.value);
      this.rows.change(row);
    }
  }

  /** Some values, of the most recently used keys where those are known. */
  sample(count: number): unknown[] {
    const values: unknown[] = [];
    for (let row = this.rows.memtable.lru.newest; row && values.length < count; row = row.older) {
      if (row.value !== undefined) values.push(row.value);
    }
    if (values.length > 0) return values;
    for (const { value } of this.rows.keys.values())
      if (value !== undefined && values.push(value) === count) break;
    return values;
  }

  /** Call between turns. Returns whether input must wait for a `flush`. */
  endTurn(): boolean {
    return this.rows.endTurn();
  }

  /** Flushes if that needs no waiting. Returns whether it did. */
  tryFlush(): boolean {
    return !this.rows.backend!.isStalled && this.rows.tryFlush();
  }

  /** Flushes the memtable, waiting for compaction or disk space if necessary. Call only when no work is in flight. */
  async flush(): Promise<void> {
    const { clock, signal } = this.options;
    while (this.rows.backend!.isStalled && !signal.aborted) await pause(clock, STALL_POLL_MS, signal);
    while (!signal.aborted) {
      try {
        this.writeError = undefined;
        return this.rows.flush();
      } catch (error) {
        this.writeError = messageOf(error);
        this.options.warn(`cannot write its state: ${messageOf(error)}; input is held back until it can`);
        await pause(clock, RETRY_MS, signal);
      }
    }
  }

  /** Captures the state at once. Resolves when the checkpoint store has the tables that the snapshot lists. */
  async snapshot(): Promise<SavedState> {
    const { chunks, runs } = this.rows.snapshot();
    const saved = { chunks, ...(this.query && { query: this.query }) };
    if (!runs) return saved;
    const keys = GROUPS.map((group) => (this.owned.includes(group) ? this.keysByGroup[group]! : 0));
    return { ...saved, spilled: [{ keys, runs: await runs }] };
  }

  /** Opens the saved tables that hold this task's key groups. Call before `restore`. */
  async fetch({ spilled = [] }: SavedState): Promise<void> {
    const groups = new Set([...this.owned, COMMON_GROUP]);
    await this.rows.backend!.restore(
      spilled.flatMap(({ runs }) => runs),
      maskOf(groups),
    );
    for (const { keys } of spilled) for (const group of groups) this.count(group, keys[group]!);
  }

  /** Restores the memtable: the rows of the owned key groups, and the unkeyed rows, which every instance shares. */
  restore(chunks: readonly StateChunk[]): void {
    const wanted = new Set([...this.owned, COMMON_GROUP]);
    const restored = GROUPS.map(() => new Map<string, Row>());
    let misplaced: Row | undefined;
    for (const chunk of chunks) {
      // Format 1 kept the unkeyed row in the group of its hash.
      if (!wanted.has(chunk.group) && chunk.group !== groupOf(NO_KEY)) continue;
      if (chunk.full) restored[chunk.group]!.clear();
      this.rows.memtable.markSaved(chunk);
      for (const row of decodeChunk(chunk)) {
        if (wanted.has(row.group)) restored[row.group]!.set(`${+row.isPage}${row.key}`, row);
        if (row.group !== chunk.group) misplaced = row;
      }
    }
    const isCounted = this.keysByGroup.map((keys) => keys > 0);
    const rows = restored.flatMap((ofGroup) => [...ofGroup.values()]);
    for (const row of rows.sort((a, b) => a.touchedAt - b.touchedAt)) {
      this.rows.restore(row);
      if (this.alerts && !row.isPage && this.owned.includes(row.group)) this.alerts.watch(row);
      if (!row.isPage && !row.deleted && !isCounted[row.group]) this.count(row.group, 1);
    }
    if (misplaced && misplaced.memtableIndex >= 0) this.rows.change(misplaced);
    if (this.rows.backend?.isEmpty === false) void this.alerts?.addFlushed(this.rows, this.owned);
  }

  private count(group: number, keys: number): void {
    this.keysByGroup[group]! += keys;
    this.size += keys;
  }

  private isProtected(row: Row): boolean {
    return this.options.hasCommon && row.key === NO_KEY;
  }

  private hasExpired(row: Row, now: number): boolean {
    return row.isIdleFor(this.ttlMs, now) && !this.isProtected(row);
  }

  private expire(row: Row): void {
    this.options.meter.expired++;
    this.remove(row);
  }

  private makeRoom(now: number): void {
    // Two at a time, so that expired keys leave faster than new ones come.
    for (let i = 0; i < 2; i++) {
      const row = this.leastRecentlyUsed(now - this.ttlMs);
      if (!row) break;
      if (this.hasExpired(row, now)) this.expire(row);
    }
    const cap = this.maxKeys + (this.options.hasCommon ? this.keysByGroup[COMMON_GROUP]! : 0);
    for (let row; this.size >= cap && (row = this.leastRecentlyUsed(Infinity));) {
      this.options.meter.evicted++;
      this.remove(row);
      this.options.warn(
        `it has over ${this.maxKeys} keys, so the longest unused are forgotten; raise maxKeys to keep them`,
      );
    }
  }

  /** The least recently used key, if it was last used before the given time and a short search finds it. */
  private leastRecentlyUsed(before: number): Row | undefined {
    const { backend, memtable } = this.rows;
    for (let blocks = 0; backend; blocks++) {
      const { keys, touchedAt } = this.lruCandidates;
      for (; keys.length > 0; keys.pop()) {
        if (touchedAt >= before) return undefined;
        const row = this.rows.find(keys.at(-1)!);
        if (row?.touchedAt !== touchedAt || row.memtableIndex >= 0 || this.isProtected(row)) continue;
        // A key that waits for a timer cannot expire, and is listed anew once that has fired.
        if (before === Infinity || row.dueAt === Infinity) return row;
      }
      const earliest = backend.earliest('touchedAt');
      if (earliest >= before) break;
      if (blocks === MAX_BLOCKS_SEARCHED) return undefined;
      this.lruCandidates = { keys: backend.takeEarliest('touchedAt'), touchedAt: earliest };
    }
    const { oldest } = memtable.lru;
    const row = oldest && this.isProtected(oldest) ? oldest.newer : oldest;
    return row && row.touchedAt < before ? row : undefined;
  }

  private forgetUnencodable(row: Row, problem: string): void {
    const key = row.isPage ? keyOfPage(row.key) : row.key;
    this.remove(this.rows.find(key)!);
    this.options.reject({ key }, `the state of this key was forgotten, since ${problem}`);
  }
}
