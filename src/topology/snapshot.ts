// What a task hands over at a barrier, and gets back when it is restored.

/** One key group's entries: all of them, or those that changed since the last checkpoint. */
export interface StateChunk {
  group: number;
  full: boolean;
  bytes: Uint8Array;
}

export interface StateSnapshot {
  implementation: string;
  chunks: StateChunk[];
}

/** A place in a log. */
export interface LogMark {
  logId: string;
  /** The opening of the log in which the mark was taken. */
  session: string;
  position: number;
  /** In a buffer: its writer is replaying, and may still repeat the records from here on. */
  replayingFrom?: number;
  /** The last marks in the logs that the step had before, on other nodes, to which it may return. */
  earlier?: LogMark[];
}

export interface TaskSnapshot {
  state?: StateSnapshot;
  /** How far a source or buffer has been read. */
  read?: LogMark;
  /** How far a buffer has been written. */
  written?: LogMark;
}

export interface RestoredState {
  /** Those that the step's instances were using. */
  implementations: string[];
  /** Oldest first. */
  chunks: StateChunk[];
}

/** Leaves out the chunks that a later full one replaces. */
export function liveChunks(chunks: readonly StateChunk[]): StateChunk[] {
  const lastFull = new Map<number, number>();
  chunks.forEach(({ group, full }, index) => full && lastFull.set(group, index));
  return chunks.filter(({ group }, index) => index >= (lastFull.get(group) ?? 0));
}
