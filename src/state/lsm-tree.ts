import { backoffMs, type Clock, oncePerTurn, pause } from '../platform/clock.js';
import { FreshetError, messageOf } from '../platform/errors.js';
import { CorruptFile } from '../stores/checkpoints/format.js';
import { readSSTable, type SSTableStorage } from '../stores/checkpoints/sstables.js';
import type { RunHandle, TableHandle } from '../api/snapshot.js';
import type { StateBackend, StoredKey, TimeField } from './backend.js';
import type { StateCache } from './cache.js';
import { Compaction, countRunsToCompact, MAX_RUNS } from './compaction.js';
import { keysIn, loadFrom } from './merge.js';
import type { Row } from './row.js';
import { RunWriter, SortedRun } from './sorted-run.js';
import { DamagedTable, Table } from './table.js';
import { TABLE_SUFFIX, type TableFiles } from './table-files.js';
import type { TableTarget } from './table-writer.js';

const COMPACTION_SLICE_MS = 4;
export const RETRY_MS = 1_000;

/** Where a task's state goes when it outgrows memory. */
export interface StateDisk {
  readonly cache: StateCache;
  readonly files: TableFiles;
  /** The checkpoint store's copies. */
  readonly archive: SSTableStorage;
  /** Returns a table name that has never been used. It starts with the epoch's tag. */
  nextName(): string;
  /** Called when state cannot be read. Must stop the task before it returns, and have the region recovered. */
  onLost(error: unknown): void;
}

export interface TaskServices {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  warn(message: string): void;
}

/** The state backend: a log-structured merge tree, whose immutable files also serve as its checkpoints. */
export class LsmTree implements StateBackend {
  /** Newest first. */
  private runs: SortedRun[] = [];
  /** Newest first. Each covers only runs that are newer than those of the next. */
  private readonly compactions: Compaction[] = [];
  private readonly uploaded = new WeakSet<Table>();
  private readonly compactSoon: () => void;
  private isBackingOff = false;

  constructor(
    private readonly disk: StateDisk,
    private readonly task: TaskServices,
  ) {
    this.compactSoon = oncePerTurn(task.clock, () => this.compactForASlice());
    task.signal.addEventListener('abort', () => {
      this.abandonCompactions();
      this.release(this.runs.splice(0).flatMap(({ tables }) => tables));
    });
  }

  get isEmpty(): boolean {
    return this.runs.length === 0;
  }

  get isStalled(): boolean {
    return this.runs.length > MAX_RUNS && (this.compactions.length > 0 || this.isBackingOff);
  }

  async restore(saved: readonly RunHandle[], wanted: bigint): Promise<void> {
    const opened: Table[] = [];
    const runs: SortedRun[] = [];
    try {
      for (const run of saved) {
        const groups = run.groups & wanted;
        const first = opened.length;
        for (const handle of run.tables) if (handle.groups & groups) opened.push(await this.open(handle));
        if (opened.length > first) runs.push(new SortedRun(opened.slice(first), groups));
      }
      this.task.signal.throwIfAborted();
    } catch (error) {
      this.release(opened);
      throw error;
    }
    this.runs = runs;
    this.compactSoon();
  }

  load(row: Row): boolean {
    try {
      return loadFrom(this.runs, row);
    } catch (error) {
      this.disk.onLost(error);
      return false;
    }
  }

  *scan(group: number, fromHash: number): Generator<StoredKey> {
    try {
      yield* keysIn(this.runs, group, fromHash);
    } catch (error) {
      this.disk.onLost(error);
    }
  }

  earliest(field: TimeField): number {
    let time = Infinity;
    for (const run of this.runs) time = Math.min(time, run.earliest(field));
    return time;
  }

  takeEarliest(field: TimeField): string[] {
    const time = this.earliest(field);
    try {
      return this.runs.find((run) => run.earliest(field) === time)?.takeEarliest(field) ?? [];
    } catch (error) {
      this.disk.onLost(error);
      return [];
    }
  }

  write(rows: readonly Row[], onWritten: (row: Row, bytes: number) => void): void {
    const writer = this.createWriter();
    try {
      for (const row of rows) onWritten(row, writer.tableFor(row).add(row));
      const run = writer.finish();
      if (run) this.runs.unshift(run);
    } catch (error) {
      writer.abandon();
      throw error;
    }
    this.compactSoon();
  }

  async snapshot(owned: bigint): Promise<RunHandle[]> {
    const runs = this.runs
      .map(({ tables, groups }) => ({
        groups: groups & owned,
        tables: tables.filter(({ handle }) => handle.groups & groups & owned),
      }))
      .filter(({ tables }) => tables.length > 0);
    const pending = runs.flatMap(({ tables }) => tables).filter((table) => !this.uploaded.has(table));
    // A compaction may replace these tables during the upload.
    for (const { handle } of pending) this.disk.files.retain(handle.name);
    try {
      for (const table of pending) await this.upload(table);
    } finally {
      for (const { handle } of pending) this.disk.files.release(handle.name);
    }
    return runs.map(({ groups, tables }) => ({ groups, tables: tables.map(({ handle }) => handle) }));
  }

  private async open(handle: TableHandle): Promise<Table> {
    const { files, archive } = this.disk;
    const { name } = handle;
    files.retain(name);
    try {
      let table = Table.open(this.target, handle);
      if (!table) {
        const bytes = await readSSTable(archive, handle).catch((error: unknown) => {
          if (!(error instanceof CorruptFile)) throw error;
          throw new FreshetError(
            `${error.message}: restore the checkpoints from a backup, or start anew with --fresh`,
          );
        });
        this.task.signal.throwIfAborted();
        files.discard(name);
        files.write(name, 0, bytes);
        table = Table.open(this.target, handle);
      }
      if (!table)
        throw new Error(`the state table ${name} has an unknown format, or this node's disk has changed it`);
      this.uploaded.add(table);
      return table;
    } catch (error) {
      files.release(name);
      throw error;
    }
  }

  private async upload(table: Table): Promise<void> {
    const { clock, signal } = this.task;
    const bytes = table.read();
    for (let failures = 1; ; failures++) {
      signal.throwIfAborted();
      try {
        await this.disk.archive.put(table.handle.name, bytes);
        return void this.uploaded.add(table);
      } catch (error) {
        if (!signal.aborted) this.task.warn(`cannot store checkpoints: ${messageOf(error)}; trying again`);
        await pause(clock, backoffMs(failures), signal);
      }
    }
  }

  private get target(): TableTarget {
    return { files: this.disk.files, pages: this.disk.cache.pages };
  }

  private release(tables: readonly Table[], { keepForRecovery = true } = {}): void {
    for (const table of tables) {
      table.uncache();
      this.disk.files.release(table.handle.name, { keepForRecovery });
    }
  }

  private createWriter(): RunWriter {
    const { disk } = this;
    return new RunWriter(this.target, disk.cache.limits.tableBytes, () => disk.nextName() + TABLE_SUFFIX);
  }

  private planCompaction(): void {
    const free = this.compactions[0] ? this.runs.indexOf(this.compactions[0].runs[0]!) : this.runs.length;
    const count = countRunsToCompact(this.runs, free);
    if (count === 0) return;
    this.compactions.unshift(
      new Compaction(this.runs.slice(0, count), this.createWriter(), count < this.runs.length),
    );
  }

  private compactForASlice(): void {
    const { clock, signal } = this.task;
    if (signal.aborted || this.isBackingOff) return;
    this.planCompaction();
    const [current] = this.compactions;
    if (!current) return;
    try {
      const end = clock.monotonic() + COMPACTION_SLICE_MS;
      let done;
      do done = !current.step();
      while (!done && clock.monotonic() < end);
      if (done) this.complete(current);
      this.compactSoon();
    } catch (error) {
      if (error instanceof DamagedTable) return this.disk.onLost(error);
      this.abandonCompactions();
      this.task.warn(`cannot merge its state on disk: ${messageOf(error)}; trying again`);
      this.isBackingOff = true;
      void pause(clock, 10 * RETRY_MS, signal).then(() => {
        this.isBackingOff = false;
        this.compactSoon();
      });
    }
  }

  private abandonCompactions(): void {
    for (const { writer } of this.compactions.splice(0)) writer.abandon();
  }

  private complete({ runs, writer }: Compaction): void {
    const merged = writer.finish();
    this.compactions.shift();
    this.runs.splice(this.runs.indexOf(runs[0]!), runs.length, ...(merged ? [merged] : []));
    this.release(
      runs.flatMap(({ tables }) => tables),
      { keepForRecovery: false },
    );
  }
}
