// Which keys of a task have an open alert. The index is derived from the state and never stored, so it agrees with the
// state after any recovery, move or rescaling.
import type { OpenAlert } from '../api/parts.js';
import { pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import type { TaskServices } from './lsm-tree.js';
import { loaded, type Rows } from './query/reader.js';
import type { Row } from './row.js';

/** Flushed rows are read this many at a time, so that the task's input goes on meanwhile. */
const SLICE = { rows: 500, pauseMs: 10 };

export class AlertIndex {
  /** False while the flushed rows of a restored state are still being read. */
  isComplete = true;
  private readonly keysByGroup = new Map<number, Set<string>>();
  private count = 0;
  private inUse: Row | undefined;

  constructor(
    private readonly alertIn: (state: unknown) => OpenAlert | undefined,
    private readonly services: TaskServices,
  ) {}

  get size(): number {
    this.settle();
    return this.count;
  }

  keysOf(group: number): Iterable<string> {
    this.settle();
    return this.keysByGroup.get(group) ?? [];
  }

  alertOf({ value }: Row): OpenAlert | undefined {
    try {
      return value === undefined ? undefined : this.alertIn(value);
    } catch (error) {
      return void this.services.warn(`its state.alert function failed: ${messageOf(error)}`);
    }
  }

  /** Call before a row changes. Its value may be changed in place, so it is looked at once another row is used. */
  watch(row: Row): void {
    if (row === this.inUse) return;
    this.settle();
    this.inUse = row;
  }

  /** Indexes the rows that the backend has in these key groups. */
  async addFlushed(rows: Rows, groups: Iterable<number>): Promise<void> {
    const { clock, signal } = this.services;
    this.isComplete = false;
    for (const group of groups) {
      for (let hash: number | undefined = 0; hash !== undefined; hash = this.addSlice(rows, group, hash)) {
        await pause(clock, SLICE.pauseMs, signal);
        if (signal.aborted) return;
      }
    }
    this.isComplete = true;
  }

  /** Returns the hash to go on from, unless the group has ended. */
  private addSlice(rows: Rows, group: number, fromHash: number): number | undefined {
    let read = 0;
    for (const stored of rows.backend!.scan(group, fromHash)) {
      const hash = stored.hash >>> 0;
      if (read++ >= SLICE.rows && hash > fromHash) return hash;
      this.update(rows.inMemory(stored.key, false) ?? loaded(stored));
    }
    return undefined;
  }

  private settle(): void {
    if (this.inUse) this.update(this.inUse);
  }

  private update(row: Row): void {
    let keys = this.keysByGroup.get(row.group);
    if (!this.alertOf(row)) return void (keys?.delete(row.key) && this.count--);
    if (!keys) this.keysByGroup.set(row.group, (keys = new Set()));
    if (!keys.has(row.key)) this.count++;
    keys.add(row.key);
  }
}
