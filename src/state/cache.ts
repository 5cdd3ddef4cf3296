/** When state leaves memory. */
export interface StateLimits {
  /** The memory for the rows of all tasks on a node. */
  cacheBytes: number;
  /** One task's rows that no table holds. Past either limit they are written to one, which takes tens of ms. */
  changelogRows: number;
  changelogBytes: number;
  /** A table is closed at this size. It is what travels as one piece. */
  tableBytes: number;
}

const DEFAULT_LIMITS: StateLimits = {
  cacheBytes: 32 * 2 ** 20,
  changelogRows: 16_384,
  changelogBytes: 4 * 2 ** 20,
  tableBytes: 4 * 2 ** 20,
};

export interface CacheUser {
  /** The memory of its rows that a table also holds. */
  readonly evictableBytes: number;
  evict(bytes: number): void;
}

/** The memory that the tasks of one node share for their state. */
export class StateCache {
  bytes = 0;
  /** The node's state has outgrown it at some time. */
  hasOverflowed = false;
  readonly limits: StateLimits;
  readonly users = new Set<CacheUser>();

  constructor(
    limits: Partial<StateLimits> = {},
    private readonly onFirstOverflow?: () => void,
  ) {
    this.limits = { ...DEFAULT_LIMITS, ...limits };
  }

  get isOverfull(): boolean {
    return this.bytes > this.limits.cacheBytes;
  }

  /** An estimate of a row's memory. A huge one counts for less, or it would be read again for every tuple. */
  weightOf(encodedBytes: number): number {
    return Math.min(300 + 2 * encodedBytes, this.limits.cacheBytes / 16);
  }

  /** Evicts an eighth more than it must, so that this is rare. Those that hold the most give first. */
  trim(): void {
    if (!this.hasOverflowed) this.onFirstOverflow?.();
    this.hasOverflowed = true;
    const target = (this.limits.cacheBytes * 7) / 8;
    for (const user of [...this.users].sort((a, b) => b.evictableBytes - a.evictableBytes)) {
      if (this.bytes > target && user.evictableBytes > 0) user.evict(this.bytes - target);
    }
  }
}
