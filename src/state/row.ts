import { hashText } from '../platform/hash.js';
import { KEY_GROUPS, NO_KEY, ownerOf } from '../api/keys.js';

/** The unkeyed state has a key group of its own, which one instance saves and every instance restores. */
export const COMMON_GROUP = KEY_GROUPS;
export const GROUPS = [...Array(KEY_GROUPS + 1).keys()];

export const groupsOwnedBy = (instance: number, parallelism: number): number[] =>
  GROUPS.filter((group) => ownerOf(group, parallelism) === instance);

/** A set of key groups as a bit mask. */
export const maskOf = (groups: Iterable<number>): bigint =>
  [...groups].reduce((mask, group) => mask | (1n << BigInt(group)), 0n);

/** A value and a timer. */
export interface Slot {
  value: unknown;
  wakeAt: number | undefined;
  /** Hash of the tuple that set the timer. It keeps output ids unique if one timestamp fires twice. */
  cause: number;
  /** For a list or a map: the range of its page numbers, without `end`. */
  pages?: [first: number, end: number];
}

export const pageId = (key: string, name: string, page: number): string =>
  `${key.length} ${key}${name} ${page}`;

export function keyOfPage(id: string): string {
  const start = id.indexOf(' ') + 1;
  return id.slice(start, start + parseInt(id, 10));
}

/** The unit of reading and writing: the slots of one key, or one page of a list or map. */
export class Row implements Slot {
  value: unknown = undefined;
  wakeAt: number | undefined = undefined;
  cause = 0;
  named: Map<string, Slot> | undefined = undefined;
  touchedAt = 0;
  /** The row is a tombstone. */
  deleted = false;
  /** A table may hold a version of the row, so deleting it needs a tombstone. */
  inTable = false;
  /** The value was read from a table, so another implementation may have written it. */
  needsAdopting = false;
  /** The row has changed since the last snapshot. */
  dirty = false;
  /** The row's index in its key group in the memtable, or -1 if it is only cached. */
  memtableIndex = -1;
  /** An estimate of the row's encoded size. */
  bytes = 0;
  /** The time under which the row is queued in the `TimerHeap`. */
  scheduledAt: number | undefined = undefined;
  older: Row | undefined = undefined;
  newer: Row | undefined = undefined;
  /** Signed, so that V8 keeps it unboxed. */
  readonly hash: number;
  readonly group: number;

  /** A page is given the group of its key. */
  constructor(
    readonly key: string,
    readonly isPage = false,
    group?: number,
  ) {
    const hash = hashText(key);
    this.hash = hash | 0;
    this.group = group ?? (key === NO_KEY ? COMMON_GROUP : hash % KEY_GROUPS);
  }

  /** The time of the row's earliest timer. */
  get dueAt(): number {
    let time = this.wakeAt ?? Infinity;
    if (this.named) for (const { wakeAt } of this.named.values()) time = Math.min(time, wakeAt ?? Infinity);
    return time;
  }

  /** Whether the key has gone unused for longer than `ms`, and waits for no timer. */
  isIdleFor(ms: number, now: number): boolean {
    return now - this.touchedAt > ms && this.dueAt === Infinity;
  }

  get isEmpty(): boolean {
    return this.value === undefined && this.wakeAt === undefined && !this.named;
  }
}
