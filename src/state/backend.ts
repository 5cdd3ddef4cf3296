import type { RunHandle } from '../api/snapshot.js';
import type { Row } from './row.js';

/** The times by which rows can be searched. Pages and tombstones have neither. */
export type TimeField = 'touchedAt' | 'dueAt';

/** A key that a scan has found. Its value is decoded only on request. */
export interface StoredKey {
  readonly key: string;
  readonly hash: number;
  readInto(row: Row): void;
}

/**
 * Stores the rows of one task that have left the memtable. `LsmTree` is the only implementation. Another backend would
 * implement this interface and be created in `RowStore`; the cache, timers, collections and changelog stay as they are.
 * Checkpoints store a snapshot as `RunHandle`s, so a backend must be able to describe its state as immutable files.
 *
 * Reads are synchronous and never throw: a backend that cannot read stops its task. Sets of key groups are bit masks.
 */
export interface StateBackend {
  readonly isEmpty: boolean;
  /** Background work has fallen behind, and writes should wait for it. */
  readonly isStalled: boolean;
  /** Fills in `row` from its newest stored version. Returns false if there is none, or it was deleted. */
  load(row: Row): boolean;
  /** The live keys of a key group, by unsigned hash from `fromHash` on. Finish iterating before anything is written. */
  scan(group: number, fromHash: number): Iterable<StoredKey>;
  /** Stores rows, sorted by key group and hash, and reports each one's size. If it throws, nothing was stored. */
  write(rows: readonly Row[], onWritten: (row: Row, bytes: number) => void): void;
  /** The earliest time of any row that `takeEarliest` has not returned yet. That row may since have been replaced. */
  earliest(field: TimeField): number;
  /** Some of the keys whose time was `earliest(field)` when they were written. */
  takeEarliest(field: TimeField): string[];
  /** Captures these key groups at once. Resolves when the checkpoint store has every file that the handles name. */
  snapshot(groups: bigint): Promise<RunHandle[]>;
  /** Opens these key groups of a checkpoint, and fetches the files that this node lacks. */
  restore(saved: readonly RunHandle[], groups: bigint): Promise<void>;
}
