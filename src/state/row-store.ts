import { encodeTransient, encodingProblem } from '../platform/codec.js';
import type { RunHandle, StateChunk } from '../api/snapshot.js';
import type { StateBackend } from './backend.js';
import { type CacheClient, StateCache } from './cache.js';
import { Memtable } from './memtable.js';
import type { Rows } from './query/reader.js';
import { maskOf, Row } from './row.js';
import { LsmTree, type StateDisk, type TaskServices } from './lsm-tree.js';

/** Between snapshots, one row is measured every so many turns, unless it is known to be large. Larger rows lengthen the gap. */
const MEASURE = { everyTurns: 128, bytesPerTurn: 8, upToBytes: 64 * 2 ** 10 };
/**
 * The share of its limits at which the memtable is flushed. Once state has outgrown the cache, flushes are frequent and
 * must be brief. They come sooner still while the cache has nothing else to evict.
 */
const FLUSH_SHARE = { usual: 1, overflowed: 1 / 2, crowded: 1 / 16 };

export interface RowStoreOptions extends TaskServices {
  /** The key groups that the task owns. */
  readonly groups: readonly number[];
  /** Without a disk, every row stays in memory. */
  readonly disk?: StateDisk;
  /** Must delete or empty the row. */
  onUnencodable(row: Row, problem: string): void;
}

/**
 * One task's rows, in memory or in the backend. A row that is used joins the memtable. A full memtable is flushed to
 * the backend, and its rows stay cached for as long as the node's cache has room.
 */
export class RowStore implements CacheClient, Rows {
  readonly memtable: Memtable;
  readonly backend: StateBackend | undefined;
  /** The keys' rows that are in memory, oldest first. Tombstones stay until they are saved. */
  readonly keys = new Map<string, Row>();
  private readonly pages = new Map<string, Row>();
  private readonly cache: StateCache;
  private weight = 0;
  private typicalBytes = 0;
  private turnsUntilMeasure = 0;
  private lastChanged: Row | undefined;
  /** The last row that was looked up and not found. Creating it usually comes next. */
  private lastMissing: Row | undefined;

  constructor(private readonly options: RowStoreOptions) {
    const { disk, signal, groups } = options;
    this.cache = disk?.cache ?? new StateCache();
    this.memtable = new Memtable(groups, this.cache);
    this.backend = disk && new LsmTree(disk, options);
    this.cache.clients.add(this);
    signal.addEventListener('abort', () => {
      this.cache.clients.delete(this);
      this.cache.bytes -= this.weight;
    });
  }

  get evictableBytes(): number {
    return this.weight - this.memtable.weight;
  }

  /** Finds a key's row, or a page if `pageGroup` is given. */
  find(key: string, pageGroup?: number): Row | undefined {
    const isPage = pageGroup !== undefined;
    const last = this.lastChanged;
    // One turn asks for its key several times.
    if (last?.key === key && last.isPage === isPage && !last.deleted) return last;
    const cached = this.cached(isPage).get(key);
    if (cached) return cached.deleted ? undefined : cached;
    if (!this.backend || this.backend.isEmpty || this.wasMissing(key, isPage)) return undefined;
    const row = new Row(key, isPage, pageGroup);
    if (!this.backend.load(row)) return void (this.lastMissing = row);
    row.inTable = row.needsAdopting = true;
    this.cacheRow(row);
    return row;
  }

  inMemory(key: string, isPage: boolean): Row | undefined {
    return this.cached(isPage).get(key);
  }

  unflushed(group: number): readonly Row[] {
    return this.memtable.rowsOf(group);
  }

  /** Creates a row that `find` did not find. */
  create(key: string, pageGroup?: number): Row {
    const isPage = pageGroup !== undefined;
    let row = this.cached(isPage).get(key);
    if (row) {
      row.deleted = false;
      if (!isPage) this.memtable.lru.add(row);
    } else {
      row = this.wasMissing(key, isPage) ? this.lastMissing! : new Row(key, isPage, pageGroup);
      this.lastMissing = undefined;
      row.bytes = this.typicalBytes;
      this.cacheRow(row);
    }
    this.change(row);
    return row;
  }

  /** Adds a row from a checkpoint's changelog. */
  restore(row: Row): void {
    row.inTable = row.needsAdopting = this.backend?.isEmpty === false;
    if (row.deleted && !row.inTable) return;
    this.cacheRow(row);
    this.memtable.add(row);
  }

  /** Call when a row has changed, or may be changed in place before the next snapshot. */
  change(row: Row): void {
    if (row.memtableIndex < 0) this.memtable.add(row);
    this.memtable.markChanged(row);
    this.lastChanged = row;
  }

  delete(row: Row): void {
    this.change(row);
    if (!row.isPage) this.memtable.lru.remove(row);
    row.deleted = true;
    row.value = row.wakeAt = row.named = undefined;
    this.resize(row, row.key.length);
  }

  /** Deletes a page without reading it. */
  deletePage(id: string, group: number): void {
    const cached = this.pages.get(id);
    const page = cached ?? this.create(id, group);
    if (!cached) page.inTable = this.backend?.isEmpty === false;
    this.delete(page);
  }

  /** Call between turns. Returns whether a flush is due. */
  endTurn(): boolean {
    if (!this.backend) return false;
    if (--this.turnsUntilMeasure <= 0) {
      this.measure();
      this.turnsUntilMeasure = Math.max(MEASURE.everyTurns, this.typicalBytes / MEASURE.bytesPerTurn);
    }
    if (this.cache.isOverfull && this.evictableBytes > 0) this.cache.trim();
    return this.isFull;
  }

  /** Writes the memtable to the backend. Throws if the disk is full, and then nothing has changed. */
  flush(): void {
    const rows = this.withEncodable(() => {
      const sorted = this.memtable.sorted();
      const needed = sorted.filter((row) => !row.deleted || row.inTable);
      this.backend!.write(needed, (row, bytes) => this.resize(row, bytes));
      return sorted;
    });
    this.memtable.clear();
    this.lastChanged = undefined;
    for (const row of rows) {
      row.inTable = true;
      if (row.deleted) this.uncache(row);
    }
    if (this.cache.isOverfull) this.cache.trim();
  }

  tryFlush(): boolean {
    try {
      this.flush();
      return true;
    } catch {
      return false;
    }
  }

  /** Captures the state at once. `runs` resolves when the checkpoint store has their tables. */
  snapshot(): { chunks: StateChunk[]; runs: Promise<RunHandle[]> | undefined } {
    let chunks = this.isFull ? undefined : this.encode();
    // Only encoding shows how large the rows have grown. If a flush fails, they are saved as chunks after all.
    const bytes = chunks?.reduce((sum, chunk) => sum + chunk.bytes.length, 0) ?? Infinity;
    if (this.backend && (this.isFull || bytes > this.cache.limits.memtableBytes) && this.tryFlush())
      chunks = undefined;
    chunks ??= this.encode();
    for (const row of this.memtable.commit(chunks)) if (row.deleted && !row.inTable) this.uncache(row);
    return {
      chunks,
      runs: this.backend?.isEmpty === false ? this.backend.snapshot(maskOf(this.options.groups)) : undefined,
    };
  }

  evict(bytes: number): void {
    const target = this.weight - bytes;
    const [fewer, more] =
      this.keys.size < this.pages.size ? [this.keys, this.pages] : [this.pages, this.keys];
    for (const rows of [more, fewer]) {
      for (const row of rows.values()) {
        if (this.weight <= target || this.evictableBytes <= 0) return;
        if (row.memtableIndex < 0) this.uncache(row);
      }
    }
  }

  private get isFull(): boolean {
    if (!this.backend) return false;
    const { memtableRows, memtableBytes } = this.cache.limits;
    if (this.cache.isOverfull && this.evictableBytes <= 0) this.cache.trim();
    const isCrowded = this.cache.isOverfull && this.evictableBytes <= 0;
    const share = FLUSH_SHARE[isCrowded ? 'crowded' : this.cache.hasOverflowed ? 'overflowed' : 'usual'];
    return this.memtable.size >= share * memtableRows || this.memtable.bytes >= share * memtableBytes;
  }

  private encode(): StateChunk[] {
    return this.withEncodable(() => this.memtable.encode()).map(({ chunk, rows }) => {
      const bytes = Math.ceil(chunk.bytes.length / rows.length);
      for (const row of rows) this.resize(row, bytes);
      return chunk;
    });
  }

  /**
   * Runs `encode`, and retries without any rows that cannot be encoded. Failing would not help: recovery would build
   * the same value again, and no checkpoint would ever complete.
   */
  private withEncodable<T>(encode: () => T): T {
    try {
      return encode();
    } catch (error) {
      let found = false;
      for (const row of this.memtable.sorted()) {
        const problem = encodingProblem([row.value, row.named]);
        if (problem) this.options.onUnencodable(row, problem);
        found ||= !!problem;
      }
      if (!found) throw error;
      return encode();
    }
  }

  private measure(): void {
    const row = this.lastChanged;
    if (!row || row.deleted || row.bytes > MEASURE.upToBytes) return;
    try {
      this.typicalBytes = row.key.length + encodeTransient([row.value, row.named]).length;
      this.resize(row, this.typicalBytes);
    } catch {
      // The next snapshot handles a value that cannot be encoded.
    }
  }

  private cached(isPage: boolean): Map<string, Row> {
    return isPage ? this.pages : this.keys;
  }

  private wasMissing(key: string, isPage: boolean): boolean {
    return this.lastMissing?.key === key && this.lastMissing.isPage === isPage;
  }

  private cacheRow(row: Row): void {
    this.cached(row.isPage).set(row.key, row);
    this.addWeight(this.cache.weightOf(row.bytes));
  }

  private uncache(row: Row): void {
    if (row.memtableIndex >= 0) this.memtable.remove(row);
    this.cached(row.isPage).delete(row.key);
    this.addWeight(-this.cache.weightOf(row.bytes));
  }

  private resize(row: Row, bytes: number): void {
    if (bytes === row.bytes) return;
    this.addWeight(this.cache.weightOf(bytes) - this.cache.weightOf(row.bytes));
    this.memtable.resize(row, bytes);
  }

  private addWeight(weight: number): void {
    if (this.options.signal.aborted) return;
    this.weight += weight;
    this.cache.bytes += weight;
  }
}
