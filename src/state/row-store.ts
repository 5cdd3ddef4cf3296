import { encodeOnLoan, encodingProblem } from '../platform/codec.js';
import type { RunHandle, StateChunk } from '../api/snapshot.js';
import { type CacheUser, StateCache } from './cache.js';
import { Changelog } from './changelog.js';
import { Recency } from './recency.js';
import { maskOf, Row } from './row.js';
import { type StateDisk, Tables, type TablesOwner } from './tables.js';
import { TimerHeap } from './timers.js';

/** Between snapshots, one row in so many turns is measured, unless it is already known to be large. */
const MEASURE = { everyTurns: 128, upToBytes: 64 * 2 ** 10 };
/**
 * The share of its limits at which a changelog is written out. Once state has outgrown the cache, writes are
 * frequent and must be brief. They come sooner still while nothing else can make room.
 */
const FLUSH_SHARE = { usual: 1, overflowed: 1 / 2, crowded: 1 / 16 };

export interface RowStoreOwner extends TablesOwner {
  /** The groups that it saves. */
  readonly groups: readonly number[];
  /** Without one, every row stays in memory. */
  readonly disk?: StateDisk;
  /** It must delete the row, or empty it. */
  onUnencodable(row: Row, problem: string): void;
}

/**
 * One task's rows, wherever they are. A row that is used joins the changelog. When that is full, its rows are written
 * to a table, and stay in memory for as long as the node's cache has room.
 */
export class RowStore implements CacheUser {
  readonly changelog: Changelog;
  readonly tables: Tables | undefined;
  /** These two cover the keys in the changelog. The tables' indexes cover the rest. */
  readonly timers = new TimerHeap();
  readonly recency = new Recency<Row>();
  /** In memory, oldest first. Deleted rows stay until they are saved. */
  readonly keys = new Map<string, Row>();
  private readonly pages = new Map<string, Row>();
  private readonly cache: StateCache;
  private weight = 0;
  private changelogWeight = 0;
  private changelogBytes = 0;
  private typicalBytes = 0;
  private turns = 0;
  private lastChanged: Row | undefined;
  /** The row that was last looked for and not found, since creating it comes next. */
  private lastMissing: Row | undefined;

  constructor(private readonly owner: RowStoreOwner) {
    const { disk, signal, groups } = owner;
    this.changelog = new Changelog(groups);
    this.tables = disk && new Tables(disk, owner);
    this.cache = disk?.cache ?? new StateCache();
    this.cache.users.add(this);
    signal.addEventListener('abort', () => {
      this.cache.users.delete(this);
      this.cache.bytes -= this.weight;
    });
  }

  get evictableBytes(): number {
    return this.weight - this.changelogWeight;
  }

  /** A key's row, or with `pageOf` a page in that group. */
  find(key: string, pageOf?: number): Row | undefined {
    const isPage = pageOf !== undefined;
    const last = this.lastChanged;
    // One turn asks for its key several times.
    if (last?.key === key && last.isPage === isPage && !last.deleted) return last;
    const cached = (isPage ? this.pages : this.keys).get(key);
    if (cached) return cached.deleted ? undefined : cached;
    if (!this.tables || this.tables.isEmpty || this.wasMissing(key, isPage)) return undefined;
    const row = new Row(key, isPage, pageOf);
    if (!this.tables.load(row)) return void (this.lastMissing = row);
    row.inTable = row.needsAdopting = true;
    this.admit(row);
    return row;
  }

  /** For a row that `find` does not give. */
  create(key: string, pageOf?: number): Row {
    const isPage = pageOf !== undefined;
    let row = (isPage ? this.pages : this.keys).get(key);
    if (row) {
      row.deleted = false;
      if (!isPage) this.recency.add(row);
    } else {
      row = this.wasMissing(key, isPage) ? this.lastMissing! : new Row(key, isPage, pageOf);
      this.lastMissing = undefined;
      row.bytes = this.typicalBytes;
      this.admit(row);
    }
    this.change(row);
    return row;
  }

  /** Takes a row from a checkpoint's chunks. */
  restore(row: Row): void {
    row.inTable = row.needsAdopting = this.tables?.isEmpty === false;
    if (row.deleted && !row.inTable) return;
    this.admit(row);
    this.enlist(row);
  }

  /** The row has changed, or may be changed in place before the next snapshot. */
  change(row: Row): void {
    if (row.place < 0) this.enlist(row);
    this.changelog.markChanged(row);
    this.lastChanged = row;
  }

  delete(row: Row): void {
    this.change(row);
    if (!row.isPage) this.recency.remove(row);
    row.deleted = true;
    row.value = row.wakeAt = row.named = undefined;
    this.resize(row, row.key.length);
  }

  /** Deletes a page without reading it. */
  deletePage(id: string, group: number): void {
    const cached = this.pages.get(id);
    const page = cached ?? this.create(id, group);
    if (!cached) page.inTable = this.tables?.isEmpty === false;
    this.delete(page);
  }

  /** Call it between turns. Says whether `flush` is due. */
  endTurn(): boolean {
    if (!this.tables) return false;
    if (this.turns++ % MEASURE.everyTurns === 0) this.measure();
    if (this.cache.isOverfull && this.evictableBytes > 0) this.cache.trim();
    return this.isFull;
  }

  /** Writes the changelog to a table. Throws if the disk is short, and then nothing has changed. */
  flush(): void {
    const rows = this.withEncodable(() => {
      const sorted = this.changelog.sorted();
      this.tables!.add((writer) => {
        for (const row of sorted)
          if (!row.deleted || row.inTable) this.resize(row, writer.tableFor(row).add(row));
      });
      return sorted;
    });
    this.changelog.clear();
    this.timers.clear();
    this.changelogBytes = this.changelogWeight = 0;
    this.lastChanged = undefined;
    for (const row of rows) {
      row.inTable = true;
      if (row.deleted) this.forget(row);
      else if (!row.isPage) this.recency.remove(row);
    }
    if (this.cache.isOverfull) this.cache.trim();
  }

  /** Fixes what the checkpoint holds at once. `runs` resolves when the checkpoint store has their tables. */
  snapshot(): { chunks: StateChunk[]; runs: Promise<RunHandle[]> | undefined } {
    let chunks = this.isFull ? undefined : this.encode();
    // Only encoding tells how large the rows have grown. On a short disk they go as chunks all the same.
    const bytes = chunks?.reduce((sum, chunk) => sum + chunk.bytes.length, 0) ?? Infinity;
    if (this.tables && (this.isFull || bytes > this.cache.limits.changelogBytes) && this.tryToFlush())
      chunks = undefined;
    chunks ??= this.encode();
    for (const row of this.changelog.commit(chunks)) if (row.deleted && !row.inTable) this.forget(row);
    return {
      chunks,
      runs: this.tables?.isEmpty === false ? this.tables.snapshot(maskOf(this.owner.groups)) : undefined,
    };
  }

  evict(bytes: number): void {
    const target = this.weight - bytes;
    const [fewer, more] =
      this.keys.size < this.pages.size ? [this.keys, this.pages] : [this.pages, this.keys];
    for (const rows of [more, fewer]) {
      for (const row of rows.values()) {
        if (this.weight <= target || this.evictableBytes <= 0) return;
        if (row.place < 0) this.forget(row);
      }
    }
  }

  private get isFull(): boolean {
    if (!this.tables) return false;
    const { changelogRows, changelogBytes } = this.cache.limits;
    const isCrowded = this.cache.isOverfull && this.evictableBytes <= 0 && this.isCrowded();
    const share = FLUSH_SHARE[isCrowded ? 'crowded' : this.cache.hasOverflowed ? 'overflowed' : 'usual'];
    return this.changelog.size >= share * changelogRows || this.changelogBytes >= share * changelogBytes;
  }

  private isCrowded(): boolean {
    this.cache.trim();
    return this.cache.isOverfull;
  }

  tryToFlush(): boolean {
    try {
      this.flush();
      return true;
    } catch {
      return false;
    }
  }

  private encode(): StateChunk[] {
    return this.withEncodable(() => this.changelog.encode()).map(({ chunk, rows }) => {
      const bytes = Math.ceil(chunk.bytes.length / rows.length);
      for (const row of rows) this.resize(row, bytes);
      return chunk;
    });
  }

  /** A replay would only build the same value again, and no checkpoint would ever be complete. */
  private withEncodable<T>(encode: () => T): T {
    try {
      return encode();
    } catch (error) {
      let found = false;
      for (const row of this.changelog.sorted()) {
        const problem = encodingProblem([row.value, row.named]);
        if (problem) this.owner.onUnencodable(row, problem);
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
      this.typicalBytes = row.key.length + encodeOnLoan([row.value, row.named]).length;
      this.resize(row, this.typicalBytes);
    } catch {
      // The next snapshot deals with it.
    }
  }

  private wasMissing(key: string, isPage: boolean): boolean {
    return this.lastMissing?.key === key && this.lastMissing.isPage === isPage;
  }

  private admit(row: Row): void {
    (row.isPage ? this.pages : this.keys).set(row.key, row);
    this.addWeight(this.cache.weightOf(row.bytes));
  }

  private forget(row: Row): void {
    if (row.place >= 0) {
      this.count(row, -1);
      this.changelog.remove(row);
    }
    (row.isPage ? this.pages : this.keys).delete(row.key);
    this.addWeight(-this.cache.weightOf(row.bytes));
  }

  private enlist(row: Row): void {
    this.changelog.add(row);
    this.count(row, 1);
    if (row.isPage || row.deleted) return;
    this.recency.add(row);
    this.timers.schedule(row);
  }

  private resize(row: Row, bytes: number): void {
    if (bytes === row.bytes) return;
    this.addWeight(this.cache.weightOf(bytes) - this.cache.weightOf(row.bytes));
    this.count(row, -1);
    row.bytes = bytes;
    this.count(row, 1);
  }

  /** A huge row counts for a share only, or it would be written to a table for every tuple. */
  private count({ bytes }: Row, sign: number): void {
    this.changelogBytes += sign * Math.min(bytes, this.cache.limits.changelogBytes / 16);
    this.changelogWeight += sign * this.cache.weightOf(bytes);
  }

  private addWeight(weight: number): void {
    if (this.owner.signal.aborted) return;
    this.weight += weight;
    this.cache.bytes += weight;
  }
}
