import type { TimeField } from './backend.js';
import { GROUPS, type Row } from './row.js';
import type { Table } from './table.js';
import { rankOf, type StoredRow } from './table-format.js';
import { type TableTarget, TableWriter } from './table-writer.js';

/** Tables with consecutive ranges of ranks, so a key is in at most one of them. */
export class SortedRun {
  readonly bytes: number;
  /** By key group: whether the task owns these rows. After rescaling, a table also has other tasks' rows. */
  readonly ownsGroup: boolean[];
  /** By field: the table with the earliest time. Each new key asks for it, and a run may have a thousand tables. */
  private readonly earliestTable: Partial<Record<TimeField, Table>> = {};

  constructor(
    readonly tables: Table[],
    readonly groups: bigint,
  ) {
    this.bytes = tables.reduce((sum, { handle }) => sum + handle.bytes, 0);
    this.ownsGroup = GROUPS.map((group) => ((groups >> BigInt(group)) & 1n) === 1n);
  }

  find(row: Row): StoredRow | undefined {
    if (!this.ownsGroup[row.group]) return undefined;
    const rank = rankOf(row.group, row.hash);
    let low = 0;
    for (let high = this.tables.length - 1; low < high;) {
      const middle = (low + high) >> 1;
      if (this.tables[middle]!.lastRank < rank) low = middle + 1;
      else high = middle;
    }
    return this.tables[low]!.find(row);
  }

  earliest(field: TimeField): number {
    return this.tableWithEarliest(field).earliest(field);
  }

  /** Some of the keys whose time is `earliest(field)`. */
  takeEarliest(field: TimeField): string[] {
    const rows = this.tableWithEarliest(field).takeEarliest(field);
    this.earliestTable[field] = undefined;
    return rows.filter(({ group }) => this.ownsGroup[group]).map(({ key }) => key);
  }

  private tableWithEarliest(field: TimeField): Table {
    return (this.earliestTable[field] ??= this.tables.reduce((a, b) =>
      b.earliest(field) < a.earliest(field) ? b : a,
    ));
  }
}

/** Writes rows, given in rank order, into tables of a bounded size. */
export class RunWriter {
  private readonly tables: Table[] = [];
  private readonly names: string[] = [];
  private writer: TableWriter | undefined;

  constructor(
    private readonly target: TableTarget,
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
    this.target.files.retain(name);
    return (this.writer = new TableWriter(this.target, name));
  }

  /** Returns `undefined` if there were no rows. */
  finish(): SortedRun | undefined {
    if (!this.writer) return undefined;
    this.tables.push(this.writer.finish());
    const groups = this.tables.reduce((all, { handle }) => all | handle.groups, 0n);
    return new SortedRun(this.tables, groups);
  }

  abandon(): void {
    for (const name of this.names.splice(0)) this.target.files.release(name);
  }
}
