import { GROUPS, type Row } from './row.js';
import { rankOf, StoredRow, type Table, TableWriter } from './table.js';
import type { TableFiles } from './table-files.js';

/** A merge lets other work have a turn after this many rows. */
const ROWS_PER_STEP = 512;

/** Tables whose ranks follow one another, so that a key is in one of them at most. */
export class Run {
  readonly bytes: number;
  /** By group: whether its rows here count. After a rescaling, the others belong to other tasks. */
  readonly counts: boolean[];

  constructor(
    readonly tables: Table[],
    readonly groups: bigint,
  ) {
    this.bytes = tables.reduce((sum, { handle }) => sum + handle.bytes, 0);
    this.counts = GROUPS.map((group) => ((groups >> BigInt(group)) & 1n) === 1n);
  }

  find(row: Row): StoredRow | undefined {
    if (!this.counts[row.group]) return undefined;
    const rank = rankOf(row.group, row.hash);
    let low = 0;
    for (let high = this.tables.length - 1; low < high;) {
      const middle = (low + high) >> 1;
      if (this.tables[middle]!.lastRank < rank) low = middle + 1;
      else high = middle;
    }
    return this.tables[low]!.find(row);
  }
}

/** Writes rows that come in order of rank, into tables of a bounded size. */
export class RunWriter {
  private readonly tables: Table[] = [];
  private readonly names: string[] = [];
  private writer: TableWriter | undefined;

  constructor(
    private readonly files: TableFiles,
    private readonly tableBytes: number,
    private readonly nextName: () => string,
  ) {}

  /** The table that the next row goes to. */
  tableFor({ group, hash }: Row | StoredRow): TableWriter {
    const { writer } = this;
    if (writer && (writer.bytes < this.tableBytes || writer.lastRank === rankOf(group, hash))) return writer;
    if (writer) this.tables.push(writer.finish());
    const name = this.nextName();
    this.names.push(name);
    this.files.retain(name);
    return (this.writer = new TableWriter(this.files, name));
  }

  /** Gives `undefined` if there were no rows. */
  finish(): Run | undefined {
    if (!this.writer) return undefined;
    this.tables.push(this.writer.finish());
    const groups = this.tables.reduce((all, { handle }) => all | handle.groups, 0n);
    return new Run(this.tables, groups);
  }

  abandon(): void {
    for (const name of this.names.splice(0)) this.files.release(name);
  }
}

/** Goes through the rows that count in a run. */
class Cursor extends StoredRow {
  /** `Infinity` at the end. */
  rank = -1;
  private readonly blocks: Iterator<Buffer, undefined>;

  constructor(private readonly run: Run) {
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
    } while (!this.run.counts[this.group]);
    this.rank = rankOf(this.group, this.hash);
  }
}

/** Writes the newest version of each row, a step at a time. `runs` are newest first. */
export function* merge(
  runs: readonly Run[],
  writer: RunWriter,
  keepsDeleted: boolean,
): Generator<void, void> {
  const cursors = runs.map((run) => new Cursor(run));
  /** The rows of the current rank that have been seen. Nearly always there is one. */
  let seen: StoredRow[] = [];
  let rank = -1;
  const step = (): boolean => {
    for (let rows = 0; rows < ROWS_PER_STEP; rows++) {
      let next = cursors[0]!;
      for (const cursor of cursors) if (cursor.rank < next.rank) next = cursor;
      if (next.rank === Infinity) return false;
      if (next.rank !== rank || !seen.some((row) => row.hasKeyOf(next))) {
        const row = new StoredRow(next.bytes, next.at);
        seen = next.rank === rank ? [...seen, row] : [row];
        rank = next.rank;
        if (keepsDeleted || !row.deleted) writer.tableFor(row).copy(row);
      }
      next.advance();
    }
    return true;
  };
  while (step()) yield;
}
