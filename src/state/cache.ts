import { PageCache } from './page-cache.js';

/** The limits that decide when state moves from memory to disk. */
export interface StateLimits {
  /** The memory for the rows of all tasks on a node. */
  cacheBytes: number;
  /** The memory for the indexes of all tables on a node. They take about 4% of the tables' size. */
  indexBytes: number;
  /** The limits of one task's memtable. Past either one it is flushed to a table, which takes tens of ms. */
  memtableRows: number;
  memtableBytes: number;
  /** A table is closed at this size. Tables are uploaded and fetched whole. */
  tableBytes: number;
}

const DEFAULT_LIMITS: StateLimits = {
  cacheBytes: 32 * 2 ** 20,
  indexBytes: 32 * 2 ** 20,
  memtableRows: 16_384,
  memtableBytes: 4 * 2 ** 20,
  tableBytes: 4 * 2 ** 20,
};

export interface CacheClient {
  /** The memory of the client's rows that the backend also holds. */
  readonly evictableBytes: number;
  evict(bytes: number): void;
}

/** The memory that the tasks of one node share for their state. */
export class StateCache {
  bytes = 0;
  /** The node's state has outgrown the cache at least once. */
  hasOverflowed = false;
  readonly limits: StateLimits;
  readonly clients = new Set<CacheClient>();
  private pageCache: PageCache | undefined;

  constructor(
    limits: Partial<StateLimits> = {},
    private readonly onFirstOverflow?: () => void,
  ) {
    this.limits = { ...DEFAULT_LIMITS, ...limits };
  }

  /** Made on first use, which small state never comes to. */
  get pages(): PageCache {
    return (this.pageCache ??= new PageCache(this.limits.indexBytes));
  }

  get isOverfull(): boolean {
    return this.bytes > this.limits.cacheBytes;
  }

  /** Estimates a row's memory. A huge row counts for less, or it would be evicted and read again for every tuple. */
  weightOf(encodedBytes: number): number {
    return Math.min(300 + 2 * encodedBytes, this.limits.cacheBytes / 16);
  }

  /** Evicts down to seven eighths of the limit, so that trimming is rare. The largest clients are trimmed first. */
  trim(): void {
    if (!this.hasOverflowed) this.onFirstOverflow?.();
    this.hasOverflowed = true;
    const target = (this.limits.cacheBytes * 7) / 8;
    for (const client of [...this.clients].sort((a, b) => b.evictableBytes - a.evictableBytes)) {
      if (this.bytes > target && client.evictableBytes > 0) client.evict(this.bytes - target);
    }
  }
}
