// Size-tiered compaction, like RocksDB's universal style: the newest runs are merged into one.
import { MergedRuns } from './merge.js';
import type { RunWriter, SortedRun } from './sorted-run.js';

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

/** Merges consecutive runs, newest first, into one that has the newest version of each row. */
export class Compaction {
  private merged: MergedRuns | undefined;

  constructor(
    readonly runs: readonly SortedRun[],
    readonly writer: RunWriter,
    /** Tombstones are needed for as long as an older run may hold the rows that they hide. */
    private readonly keepsTombstones: boolean,
  ) {}

  /** Merges a few rows, so that other work can run between steps. Returns false at the end. */
  step(): boolean {
    const merged = (this.merged ??= new MergedRuns(this.runs));
    for (let rows = 0; rows < ROWS_PER_STEP; rows++) {
      const row = merged.next();
      if (!row) return false;
      if (this.keepsTombstones || !row.deleted) this.writer.tableFor(row).copy(row);
    }
    return true;
  }
}
