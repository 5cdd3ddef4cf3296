// What a task hands over at a barrier, and gets back when it is restored.
import type { Letter } from './letter.js';

/** One key group's entries: all of them, or those that changed since the last checkpoint. */
export interface StateChunk {
  group: number;
  full: boolean;
  bytes: Uint8Array;
}

/** An immutable file of rows. */
export interface TableHandle {
  name: string;
  /** A bit for each key group that it has rows of. */
  groups: bigint;
  bytes: number;
  crc: number;
}

/** Tables that share no key. Only their rows in `groups` count. */
export interface RunHandle {
  groups: bigint;
  tables: TableHandle[];
}

/** What one task keeps in tables. */
export interface SpilledState {
  /** Newest first. */
  runs: RunHandle[];
  /** By group: how many keys the task has, in tables and chunks together. */
  keys: number[];
}

export interface SavedState {
  /** Oldest first. They are newer than any table. */
  chunks: StateChunk[];
  /** One for each instance whose state has outgrown its chunks. */
  spilled?: SpilledState[];
}

export interface StateSnapshot extends SavedState {
  implementation: string;
}

/** A place in a log. */
export interface Offset {
  logId: string;
  /** The opening of the log in which the mark was taken. */
  session: string;
  position: number;
  /** In a buffer: its writer is replaying, and may still repeat the records from here on. */
  replayingFrom?: number;
  /** The last marks in the logs that the step had before, on other nodes, to which it may return. */
  earlier?: Offset[];
}

export interface TaskSnapshot {
  state?: StateSnapshot;
  /** How far a source or buffer has been read. */
  read?: Offset;
  /** How far a buffer has been written. */
  written?: Offset;
  /** What it has rejected since the last barrier. */
  letters?: Letter[];
}

export interface RestoredState extends SavedState {
  /** Those that the step's instances were using. */
  implementations: string[];
}

/** Leaves out the chunks that a later full one replaces. */
export function liveChunks(chunks: readonly StateChunk[]): StateChunk[] {
  const lastFull = new Map<number, number>();
  chunks.forEach(({ group, full }, index) => full && lastFull.set(group, index));
  return chunks.filter(({ group }, index) => index >= (lastFull.get(group) ?? 0));
}
