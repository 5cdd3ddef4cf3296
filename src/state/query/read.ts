// What one process is asked for, and answers, in a state query.
import { Row } from '../row.js';

/**
 * How far a listing has come. Keys are listed by key group and then by hash, which no flush, compaction, move or
 * rescaling changes. So a key that exists throughout is listed exactly once.
 */
export interface ScanPosition {
  /** The key groups that are left. */
  groups: number[];
  /** Where to go on in the first of them. */
  hash: number;
}

export type StateRead =
  { key: string } | { prefix: string; limit: number; from: ScanPosition; alerts?: boolean };

export interface StateReply {
  /** Each is a `StateEntry` as JSON. */
  entries: string[];
  /** Absent at the end of a listing. */
  next?: ScanPosition;
  /** The task has not yet processed the input that was waiting when it started. */
  isBehind?: boolean;
}

/** The key group whose owner can answer. */
export const groupOfRead = (read: StateRead): number =>
  'key' in read ? new Row(read.key).group : read.from.groups[0]!;
