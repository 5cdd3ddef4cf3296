import { backoffMs, type Clock, oncePerTurn, pause } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import { CorruptFile } from '../stores/checkpoints/format.js';
import { readTable, type TableArchive } from '../stores/checkpoints/tables.js';
import type { RunHandle, TableHandle } from '../api/snapshot.js';
import type { StateCache } from './cache.js';
import type { Row } from './row.js';
import { merge, Run, RunWriter } from './run.js';
import { DamagedTable, Table, type TimeField } from './table.js';
import { TABLE_SUFFIX, type TableFiles } from './table-files.js';

/** A run is merged with the newer ones once they are this many times its size. The oldest waits only for its own size. */
const MERGE_RATIO = 2.5;
/** Past this many runs, input waits for the merges. */
const MAX_RUNS = 32;
const MERGE_SLICE_MS = 4;
export const RETRY_MS = 1_000;

/** Where a task's state goes when it outgrows memory. */
export interface StateDisk {
  readonly cache: StateCache;
  readonly files: TableFiles;
  /** The checkpoint store's copies. */
  readonly archive: TableArchive;
  /** A name that no table has had. It starts with the epoch's tag. */
  nextName(): string;
  /** The state cannot be read. This must stop the task before it returns, and have its region recovered. */
  onLost(error: unknown): void;
}

export interface TablesOwner {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  warn(message: string): void;
}

interface Merge {
  runs: Run[];
  writer: RunWriter;
  steps: Iterator<void>;
}

/** One task's rows on disk: a log-structured merge tree, whose files are also its checkpoints. */
export class Tables {
  /** Newest first. */
  private runs: Run[] = [];
  /** Newest first. Each takes only runs that are newer than those of the next. */
  private readonly merges: Merge[] = [];
  private readonly uploaded = new WeakSet<Table>();
  private readonly mergeSoon: () => void;
  private isResting = false;

  constructor(
    private readonly disk: StateDisk,
    private readonly owner: TablesOwner,
  ) {
    this.mergeSoon = oncePerTurn(owner.clock, () => this.mergeForAWhile());
    owner.signal.addEventListener('abort', () => {
      for (const { writer } of this.merges.splice(0)) writer.abandon();
      this.release(this.runs.splice(0).flatMap(({ tables }) => tables));
    });
  }

  get isEmpty(): boolean {
    return this.runs.length === 0;
  }

  get isBehind(): boolean {
    return this.runs.length > MAX_RUNS && (this.merges.length > 0 || this.isResting);
  }

  /** Opens the tables that hold these groups, and fetches those that this node lacks. */
  async restore(saved: readonly RunHandle[], wanted: bigint): Promise<void> {
    const opened: Table[] = [];
    const runs: Run[] = [];
    try {
      for (const run of saved) {
        const groups = run.groups & wanted;
        const first = opened.length;
        for (const handle of run.tables) if (handle.groups & groups) opened.push(await this.open(handle));
        if (opened.length > first) runs.push(new Run(opened.slice(first), groups));
      }
      this.owner.signal.throwIfAborted();
    } catch (error) {
      this.release(opened);
      throw error;
    }
    this.runs = runs;
    this.mergeSoon();
  }

  /** Fills in the row from its newest version, and says whether there is one. */
  load(row: Row): boolean {
    try {
      for (const run of this.runs) {
        const stored = run.find(row);
        if (!stored) continue;
        if (!stored.deleted) stored.readInto(row);
        return !stored.deleted;
      }
    } catch (error) {
      this.disk.onLost(error);
    }
    return false;
  }

  /** The earliest time of a row that `takeEarliest` has not given. The row may since have been replaced. */
  earliest(field: TimeField): number {
    let time = Infinity;
    try {
      for (const { tables } of this.runs)
        for (const table of tables) time = Math.min(time, table.earliest(field));
    } catch (error) {
      this.disk.onLost(error);
      return Infinity;
    }
    return time;
  }

  /** Some of the keys that had the time `earliest(field)` when they were written. */
  takeEarliest(field: TimeField): string[] {
    const time = this.earliest(field);
    try {
      for (const { tables, counts } of this.runs) {
        const rows = tables.find((table) => table.earliest(field) === time)?.takeEarliest(field);
        if (rows) return rows.filter(({ group }) => counts[group]).map(({ key }) => key);
      }
    } catch (error) {
      this.disk.onLost(error);
    }
    return [];
  }

  /** Adds the run that `write` writes. If that throws, nothing has changed. */
  add(write: (writer: RunWriter) => void): void {
    const writer = this.createWriter();
    try {
      write(writer);
      const run = writer.finish();
      if (run) this.runs.unshift(run);
    } catch (error) {
      writer.abandon();
      throw error;
    }
    this.mergeSoon();
  }

  /** The runs of these groups as they are now. Resolves once the checkpoint store has all their tables. */
  async snapshot(owned: bigint): Promise<RunHandle[]> {
    const runs = this.runs
      .map(({ tables, groups }) => ({
        groups: groups & owned,
        tables: tables.filter(({ handle }) => handle.groups & groups & owned),
      }))
      .filter(({ tables }) => tables.length > 0);
    const fresh = runs.flatMap(({ tables }) => tables).filter((table) => !this.uploaded.has(table));
    // A merge may replace them meanwhile.
    for (const { handle } of fresh) this.disk.files.retain(handle.name);
    try {
      for (const table of fresh) await this.upload(table);
    } finally {
      for (const { handle } of fresh) this.disk.files.release(handle.name);
    }
    return runs.map(({ groups, tables }) => ({ groups, tables: tables.map(({ handle }) => handle) }));
  }

  private async open(handle: TableHandle): Promise<Table> {
    const { files, archive } = this.disk;
    const { name } = handle;
    files.retain(name);
    try {
      let table = Table.open(files, handle);
      if (!table) {
        const bytes = await readTable(archive, handle).catch((error: unknown) => {
          if (!(error instanceof CorruptFile)) throw error;
          throw new FreshetError(
            `${error.message}: restore the checkpoints from a backup, or start anew with --fresh`,
          );
        });
        this.owner.signal.throwIfAborted();
        files.discard(name);
        files.write(name, 0, bytes);
        table = Table.open(files, handle);
      }
      if (!table) throw new Error(`the state table ${name} cannot be read back from this node's disk`);
      this.uploaded.add(table);
      return table;
    } catch (error) {
      files.release(name);
      throw error;
    }
  }

  private async upload(table: Table): Promise<void> {
    const { clock, signal } = this.owner;
    const bytes = table.read();
    for (let failures = 1; ; failures++) {
      signal.throwIfAborted();
      try {
        await this.disk.archive.put(table.handle.name, bytes);
        return void this.uploaded.add(table);
      } catch (error) {
        if (!signal.aborted) this.owner.warn(`cannot store checkpoints: ${messageOf(error)}; trying again`);
        await pause(clock, backoffMs(failures), signal);
      }
    }
  }

  private release(tables: readonly Table[]): void {
    for (const { handle } of tables) this.disk.files.release(handle.name, { mayReturn: true });
  }

  private createWriter(): RunWriter {
    const { files, cache } = this.disk;
    return new RunWriter(files, cache.limits.tableBytes, () => this.disk.nextName() + TABLE_SUFFIX);
  }

  private planMerge(): void {
    const free = this.merges[0] ? this.runs.indexOf(this.merges[0].runs[0]!) : this.runs.length;
    let [count, newerBytes] = [free > MAX_RUNS / 2 ? free : 0, 0];
    this.runs.slice(0, free).forEach(({ bytes }, i) => {
      if (newerBytes >= (i === this.runs.length - 1 ? 1 : MERGE_RATIO) * bytes)
        count = Math.max(count, i + 1);
      newerBytes += bytes;
    });
    if (count === 0) return;
    const [runs, writer] = [this.runs.slice(0, count), this.createWriter()];
    this.merges.unshift({ runs, writer, steps: merge(runs, writer, count < this.runs.length) });
  }

  private mergeForAWhile(): void {
    const { clock, signal } = this.owner;
    if (signal.aborted || this.isResting) return;
    this.planMerge();
    const [current] = this.merges;
    if (!current) return;
    try {
      const end = clock.monotonic() + MERGE_SLICE_MS;
      let done;
      do done = current.steps.next().done;
      while (!done && clock.monotonic() < end);
      if (done) this.complete(current);
      this.mergeSoon();
    } catch (error) {
      if (error instanceof DamagedTable) return this.disk.onLost(error);
      for (const { writer } of this.merges.splice(0)) writer.abandon();
      this.owner.warn(`cannot merge its state on disk: ${messageOf(error)}; trying again`);
      this.isResting = true;
      void pause(clock, 10 * RETRY_MS, signal).then(() => {
        this.isResting = false;
        this.mergeSoon();
      });
    }
  }

  private complete({ runs, writer }: Merge): void {
    const merged = writer.finish();
    this.merges.shift();
    this.runs.splice(this.runs.indexOf(runs[0]!), runs.length, ...(merged ? [merged] : []));
    for (const { handle } of runs.flatMap(({ tables }) => tables)) this.disk.files.release(handle.name);
  }
}
