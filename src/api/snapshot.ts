// What a task hands over at a barrier, and gets back when it is restored.
import type { Letter } from './letter.js';
import type { StateSpec } from './parts.js';

/** A piece of the changelog: all the memtable's rows of one key group, or those changed since the last checkpoint. */
export interface StateChunk {
  group: number;
  full: boolean;
  bytes: Uint8Array;
}

/** An immutable file of rows. */
export interface TableHandle {
  name: string;
  /** A bit for each key group of which the table has rows. */
  groups: bigint;
  bytes: number;
  crc: number;
}

/** A sorted run: tables that share no key. Only their rows in `groups` belong to the task. */
export interface RunHandle {
  groups: bigint;
  tables: TableHandle[];
}

/** What one task keeps in tables. */
export interface SpilledState {
  /** Newest first. */
  runs: RunHandle[];
  /** By key group: how many keys the task has, in tables and chunks together. */
  keys: number[];
}

/** What a state query needs to know of the step. Checkpoints hold it, so that they can be read without its code. */
export interface QuerySpec extends Pick<StateSpec, 'ttlMs' | 'show'> {
  /** The state that belongs to no key never expires. */
  keepsCommon?: boolean;
}

export interface SavedState {
  query?: QuerySpec;
  /** Oldest first. Chunks are newer than any table. */
  chunks: StateChunk[];
  /** One entry for each instance that has flushed state to tables. */
  spilled?: SpilledState[];
}

export interface StateSnapshot extends SavedState {
  implementation: string;
}

/** A position in a log. */
export interface Offset {
  logId: string;
  /** The opening of the log in which the offset was taken. */
  session: string;
  position: number;
  /** For a buffer: its writer is recovering, and may still repeat the records from this position on. */
  replayingFrom?: number;
  /** For a buffer's reader: the ranges ahead of it that the restore of a savepoint has undone, in order. */
  skipped?: [from: number, to: number][];
  /** The last offsets in the logs that the step had on other nodes, to which it may return. */
  earlier?: Offset[];
}

/** The records of one log from `from` up to, but not including, `to`. */
export interface LogRange {
  logId: string;
  from: number;
  to: number;
}

export interface TaskSnapshot {
  state?: StateSnapshot;
  /** How far a source or buffer has been read. */
  read?: Offset;
  /** How far a buffer has been written. */
  written?: Offset;
  /** What the task has rejected since the last barrier. */
  letters?: Letter[];
}

export interface RestoredState extends SavedState {
  /** The implementations that the step's instances were using. */
  implementations: string[];
}

/** Leaves out the chunks that a later full one replaces. */
export function liveChunks(chunks: readonly StateChunk[]): StateChunk[] {
  const lastFull = new Map<number, number>();
  chunks.forEach(({ group, full }, index) => full && lastFull.set(group, index));
  return chunks.filter(({ group }, index) => index >= (lastFull.get(group) ?? 0));
}
