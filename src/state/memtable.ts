import { sum } from '../platform/collections.js';
import type { StateChunk } from '../api/snapshot.js';
import type { StateCache } from './cache.js';
import { encodeChunks } from './changelog.js';
import { GROUPS, type Row } from './row.js';
import { TimerHeap } from './timers.js';

/** A key group is rewritten early once its chunks pass this size, and this many times the size of its rows. */
const OVERGROWN = { bytes: 64 * 2 ** 10, times: 4 };

class KeyGroup {
  rows: Row[] = [];
  /** The rows that have changed since the last snapshot. */
  changed: Row[] = [];
  /** The size of the group's chunks in the checkpoint store. */
  savedBytes = 0;
  /** Those chunks are out of date, because their rows have been flushed to a table. */
  isStale = false;

  get isOvergrown(): boolean {
    if (this.savedBytes < OVERGROWN.bytes) return false;
    return this.savedBytes > OVERGROWN.times * sum(this.rows, ({ bytes }) => bytes);
  }
}

/** Rows from the least to the most recently used, as a doubly linked list. */
class LruList {
  oldest: Row | undefined;
  newest: Row | undefined;

  add(row: Row): void {
    row.older = this.newest;
    if (this.newest) this.newest.newer = row;
    else this.oldest = row;
    this.newest = row;
  }

  remove(row: Row): void {
    const { older, newer } = row;
    if (older) older.newer = newer;
    else this.oldest = newer;
    if (newer) newer.older = older;
    else this.newest = older;
    row.older = row.newer = undefined;
  }

  renew(row: Row): void {
    if (row === this.newest) return;
    this.remove(row);
    this.add(row);
  }
}

/** The rows that have been used since the last flush. Each checkpoint saves their changes as changelog chunks. */
export class Memtable {
  size = 0;
  /** The rows' encoded size, and their weight in the cache. */
  bytes = 0;
  weight = 0;
  /** These two index the live keys of the memtable. The backend has its own indexes for the other keys. */
  readonly timers = new TimerHeap();
  readonly lru = new LruList();
  private readonly groups = GROUPS.map(() => new KeyGroup());
  private nextFullGroup = 0;

  constructor(
    private readonly owned: readonly number[],
    private readonly cache: StateCache,
  ) {}

  add(row: Row): void {
    row.memtableIndex = this.groups[row.group]!.rows.push(row) - 1;
    this.size++;
    this.account(row, 1);
    if (row.isPage || row.deleted) return;
    this.lru.add(row);
    this.timers.schedule(row);
  }

  /** Removes a tombstone. */
  remove(row: Row): void {
    const { rows } = this.groups[row.group]!;
    const last = rows.pop()!;
    if (last !== row) rows[(last.memtableIndex = row.memtableIndex)] = last;
    row.memtableIndex = -1;
    this.size--;
    this.account(row, -1);
  }

  resize(row: Row, bytes: number): void {
    this.account(row, -1);
    row.bytes = bytes;
    this.account(row, 1);
  }

  markChanged(row: Row): void {
    if (row.dirty) return;
    row.dirty = true;
    this.groups[row.group]!.changed.push(row);
  }

  markSaved({ group, full, bytes }: StateChunk): void {
    const saved = this.groups[group]!;
    saved.savedBytes = (full ? 0 : saved.savedBytes) + bytes.length;
  }

  rowsOf(group: number): readonly Row[] {
    return this.groups[group]!.rows;
  }

  /** Every row, sorted by key group and hash. */
  sorted(): Row[] {
    const byHash = (a: Row, b: Row): number => (a.hash >>> 0) - (b.hash >>> 0);
    return ([] as Row[]).concat(...this.groups.map(({ rows }) => rows.toSorted(byHash)));
  }

  /** Call once every row has been flushed. */
  clear(): void {
    for (const group of this.groups) {
      for (const row of group.rows) {
        row.memtableIndex = -1;
        row.dirty = false;
        if (!row.isPage && !row.deleted) this.lru.remove(row);
      }
      group.rows = [];
      group.changed = [];
      group.isStale = group.savedBytes > 0;
    }
    this.timers.clear();
    this.size = this.bytes = this.weight = 0;
  }

  /** The chunks for the next checkpoint, each with its rows. The rows stay dirty until `commit`. */
  encode(): { chunk: StateChunk; rows: Row[] }[] {
    const inFull = this.pickFullGroups();
    const due = this.owned.flatMap((group) => {
      const { rows, changed, isStale, isOvergrown } = this.groups[group]!;
      const full = isStale || isOvergrown || inFull.has(group);
      return full || changed.length > 0 ? [{ group, full, rows: full ? rows : changed }] : [];
    });
    const encoded = encodeChunks(due.map(({ rows }) => rows));
    return due.map(({ group, full, rows }, i) => ({ chunk: { group, full, bytes: encoded[i]! }, rows }));
  }

  /** Records that these chunks go into a checkpoint. Returns the rows that had changed. */
  commit(chunks: readonly StateChunk[]): Row[] {
    for (const chunk of chunks) this.markSaved(chunk);
    const changed = ([] as Row[]).concat(...this.groups.map((group) => group.changed));
    for (const row of changed) row.dirty = false;
    for (const group of this.groups) {
      group.changed = [];
      group.isStale = false;
    }
    return changed;
  }

  /**
   * Key groups are saved in full in rotation, so that their old chunks can be deleted. Each snapshot takes about as
   * many unchanged rows as changed ones, so its cost follows the rate of change and not the size of the state.
   */
  private pickFullGroups(): Set<number> {
    const { owned } = this;
    const chosen = new Set<number>();
    let budget = sum(owned, (group) => this.groups[group]!.changed.length);
    while (budget > 0 && chosen.size < owned.length) {
      const group = owned[this.nextFullGroup++ % owned.length]!;
      const { rows, changed } = this.groups[group]!;
      chosen.add(group);
      budget -= Math.max(0, rows.length - changed.length);
    }
    return chosen;
  }

  /** A huge row counts for only a share of the limit, or every tuple would cause a flush. */
  private account({ bytes }: Row, sign: number): void {
    this.bytes += sign * Math.min(bytes, this.cache.limits.memtableBytes / 16);
    this.weight += sign * this.cache.weightOf(bytes);
  }
}
