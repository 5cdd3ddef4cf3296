// Size-tiered compaction, like RocksDB's universal style: the newest runs are merged into one.
import type { RunWriter, SortedRun } from './sorted-run.js';
import { rankOf, StoredRow } from './table.js';

/** A run is merged with the newer ones once they are this many times its size. For the oldest run the ratio is 1. */
const SIZE_RATIO = 2.5;
/** Past this many runs, writes stall. Past half as many, they are all merged whatever their sizes. */
export const MAX_RUNS = 32;
const ROWS_PER_STEP = 512;

/** How many of the newest runs to merge now. The first `free` runs are not part of a compaction yet. */
export function countRunsToCompact(runs: readonly SortedRun[], free: number): number {
  if (free > MAX_RUNS / 2) return free;
  let count = 0;
  let newerBytes = 0;
  runs.slice(0, free).forEach(({ bytes }, i) => {
    if (newerBytes >= (i === runs.length - 1 ? 1 : SIZE_RATIO) * bytes) count = i + 1;
    newerBytes += bytes;
  });
  return count;
}

/** Iterates over the rows of a run that belong to the task. */
class Cursor extends StoredRow {
  /** `Infinity` at the end. */
  rank = -1;
  private readonly blocks: Iterator<Buffer, undefined>;

  constructor(private readonly run: SortedRun) {
    super(Buffer.alloc(0), 0);
    this.blocks = (function* () {
      for (const table of run.tables) yield* table.blocks();
      return undefined;
    })();
    this.advance();
  }

  advance(): void {
    do {
      if (this.at < this.bytes.length) this.at += this.length;
      if (this.at < this.bytes.length) continue;
      const block = this.blocks.next().value;
      if (!block) return void (this.rank = Infinity);
      this.bytes = block;
      this.at = 0;
    } while (!this.run.ownsGroup[this.group]);
    this.rank = rankOf(this.group, this.hash);
  }
}

/** Merges consecutive runs, newest first, into one that has the newest version of each row. */
export class Compaction {
  private cursors: Cursor[] | undefined;
  private rank = -1;
  /** The rows seen so far with the current rank. There are several only if keys' hashes collide. */
  private seen: StoredRow[] = [];

  constructor(
    readonly runs: readonly SortedRun[],
    readonly writer: RunWriter,
    /** Tombstones are needed for as long as an older run may hold the rows that they hide. */
    private readonly keepsTombstones: boolean,
  ) {}

  /** Merges a few rows, so that other work can run between steps. Returns false at the end. */
  step(): boolean {
    const cursors = (this.cursors ??= this.runs.map((run) => new Cursor(run)));
    for (let rows = 0; rows < ROWS_PER_STEP; rows++) {
      let next = cursors[0]!;
      for (const cursor of cursors) if (cursor.rank < next.rank) next = cursor;
      if (next.rank === Infinity) return false;
      if (next.rank !== this.rank || !this.seen.some((row) => row.hasKeyOf(next))) {
        const row = new StoredRow(next.bytes, next.at);
        this.seen = next.rank === this.rank ? [...this.seen, row] : [row];
        this.rank = next.rank;
        if (this.keepsTombstones || !row.deleted) this.writer.tableFor(row).copy(row);
      }
      next.advance();
    }
    return true;
  }
}
