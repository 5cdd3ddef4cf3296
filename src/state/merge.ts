import type { Row } from './row.js';
import type { SortedRun } from './sorted-run.js';
import { rankOf, StoredRow } from './table-format.js';

/** The ranks from `from` up to, but not including, `to`. */
export interface RankRange {
  from: number;
  to: number;
}

/** Iterates over the rows of a run that belong to the task. */
class Cursor extends StoredRow {
  /** `Infinity` at the end. */
  rank = -1;
  private readonly blocks: Iterator<Buffer, undefined>;

  constructor(
    private readonly run: SortedRun,
    private readonly range: RankRange,
  ) {
    super(Buffer.alloc(0), 0);
    this.blocks = (function* () {
      for (const table of run.tables) if (table.lastRank >= range.from) yield* table.blocks(range.from);
      return undefined;
    })();
    this.advance();
  }

  advance(): void {
    do {
      if (this.at < this.bytes.length) this.at += this.length;
      if (this.at >= this.bytes.length) {
        const block = this.blocks.next().value;
        if (!block) return void (this.rank = Infinity);
        this.bytes = block;
        this.at = 0;
      }
      this.rank = rankOf(this.group, this.hash);
      if (this.rank >= this.range.to) return void (this.rank = Infinity);
    } while (this.rank < this.range.from || !this.run.ownsGroup[this.group]);
  }
}

/** Reads several runs, given newest first, as one: the newest version of each row, in rank order. */
export class MergedRuns {
  private readonly cursors: Cursor[];
  private rank = -1;
  /** The rows seen so far with the current rank. There are several only if keys' hashes collide. */
  private seen: StoredRow[] = [];

  constructor(runs: readonly SortedRun[], range: RankRange = { from: 0, to: Infinity }) {
    this.cursors = runs.map((run) => new Cursor(run, range));
  }

  /** The next row, which may be a tombstone. */
  next(): StoredRow | undefined {
    for (;;) {
      let first = this.cursors[0];
      for (const cursor of this.cursors) if (cursor.rank < first!.rank) first = cursor;
      if (!first || first.rank === Infinity) return undefined;
      const { rank } = first;
      const row = new StoredRow(first.bytes, first.at);
      first.advance();
      if (rank === this.rank && this.seen.some((newer) => newer.hasKeyOf(row))) continue;
      this.seen = rank === this.rank ? [...this.seen, row] : [row];
      this.rank = rank;
      return row;
    }
  }
}

/** Fills in `row` from the newest run that has it. Returns false if none has, or it was deleted. */
export function loadFrom(runs: readonly SortedRun[], row: Row): boolean {
  for (const run of runs) {
    const stored = run.find(row);
    if (!stored) continue;
    if (!stored.deleted) stored.readInto(row);
    return !stored.deleted;
  }
  return false;
}

/** The live keys of one key group, in the order of their hashes, from `fromHash` on. */
export function* keysIn(runs: readonly SortedRun[], group: number, fromHash: number): Generator<StoredRow> {
  const merged = new MergedRuns(
    runs.filter(({ ownsGroup }) => ownsGroup[group]),
    { from: rankOf(group, fromHash), to: rankOf(group + 1, 0) },
  );
  for (let row; (row = merged.next());) if (!row.isPage && !row.deleted) yield row;
}
