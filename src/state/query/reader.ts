// Reads state for a query, in a task or from a checkpoint. It changes nothing: no row is cached, renewed or expired.
import type { Clock } from '../../platform/clock.js';
import { NO_KEY } from '../../api/keys.js';
import type { AlertIndex } from '../alert-index.js';
import type { StateBackend, StoredKey } from '../backend.js';
import { pageId, Row } from '../row.js';
import { alertJson, entryJson, type EntrySpec } from './entry.js';
import { hasPrefix } from './key-text.js';
import { groupOfRead, type StateRead, type StateReply } from './read.js';

/** One reply keeps the thread for no longer than a task does, and is small enough not to delay control messages. */
const REPLY = { ms: 4, bytes: 64 * 2 ** 10 };

/** The two levels of a store. Rows in memory, which may be tombstones, are newer than the backend's. */
export interface Rows {
  readonly backend: Pick<StateBackend, 'load' | 'scan'> | undefined;
  inMemory(key: string, isPage: boolean): Row | undefined;
  /** The rows of a key group that the backend may lack. */
  unflushed(group: number): Iterable<Row>;
}

/** A key, its unsigned hash, and a function that gives its entry if it still has one. */
type Scanned = [key: string, hash: number, () => string | undefined];

export class StateReader {
  constructor(
    private readonly rows: Rows,
    private readonly spec: EntrySpec,
    /** The time by which keys have expired. */
    private readonly now: number,
    private readonly alerts?: AlertIndex,
  ) {}

  get(key: string): string | undefined {
    const row = this.find(new Row(key));
    return row && this.entryOf(row);
  }

  /** The keys of a key group from a hash on, each with a function that gives its entry unless it has expired. */
  *scan(group: number, fromHash: number): Generator<Scanned> {
    const unflushed = [...this.rows.unflushed(group)].filter((row) => !row.isPage && hashOf(row) >= fromHash);
    const replaced = new Set(unflushed.map(({ key }) => key));
    const pending = unflushed.filter(({ deleted }) => !deleted).sort((a, b) => hashOf(b) - hashOf(a));
    const found = (row: Row | StoredKey, key = row.key): Scanned => [
      key,
      hashOf(row),
      () => this.entryOf(row instanceof Row ? row : loaded(row)),
    ];
    for (const stored of this.rows.backend?.scan(group, fromHash) ?? []) {
      while (pending.length > 0 && hashOf(pending.at(-1)!) <= hashOf(stored)) yield found(pending.pop()!);
      const { key } = stored;
      if (!replaced.has(key)) yield found(stored, key);
    }
    while (pending.length > 0) yield found(pending.pop()!);
  }

  /** As `scan`, but only the keys with an open alert, which is their entry's value. */
  scanAlerts(group: number, fromHash: number): Scanned[] {
    const entryOf = (wanted: Row): string | undefined => {
      const row = this.find(wanted);
      const alert = row && this.alerts!.alertOf(row);
      return alert && alertJson(wanted.key, alert);
    };
    return [...(this.alerts?.keysOf(group) ?? [])]
      .map((key) => new Row(key))
      .filter((row) => hashOf(row) >= fromHash)
      .sort((a, b) => hashOf(a) - hashOf(b))
      .map((row) => [row.key, hashOf(row), () => entryOf(row)]);
  }

  private find(wanted: Row): Row | undefined {
    const row = this.rows.inMemory(wanted.key, wanted.isPage);
    if (row) return row.deleted ? undefined : row;
    return this.rows.backend?.load(wanted) ? wanted : undefined;
  }

  private entryOf(row: Row): string | undefined {
    const { ttlMs = Infinity, keepsCommon } = this.spec;
    if (row.isIdleFor(ttlMs, this.now) && !(keepsCommon && row.key === NO_KEY)) return undefined;
    const readPage = (name: string, page: number) =>
      (this.find(new Row(pageId(row.key, name, page), true, row.group))?.value ?? []) as Iterable<unknown>;
    return entryJson(row, this.spec, readPage);
  }
}

const hashOf = ({ hash }: { hash: number }): number => hash >>> 0;

export function loaded(stored: StoredKey): Row {
  const row = new Row(stored.key);
  stored.readInto(row);
  return row;
}

/** Answers from the key groups that `readerOf` has. It must have the read's own: see `groupOfRead`. */
export function answer(
  read: StateRead,
  readerOf: (group: number) => StateReader | undefined,
  clock: Pick<Clock, 'monotonic'>,
): StateReply {
  if ('key' in read) {
    const entry = readerOf(groupOfRead(read))!.get(read.key);
    return { entries: entry ? [entry] : [] };
  }
  const { prefix, limit, from } = read;
  const deadline = clock.monotonic() + REPLY.ms;
  const entries: string[] = [];
  const left = new Set(from.groups);
  let bytes = 0;
  let lastHash: number | undefined;
  for (const group of from.groups) {
    const reader = readerOf(group);
    if (!reader) continue;
    left.delete(group);
    const start = group === from.groups[0] ? from.hash : 0;
    for (const [key, hash, toEntry] of read.alerts
      ? reader.scanAlerts(group, start)
      : reader.scan(group, start)) {
      // A reply ends only between two hashes, and after at least one key, so that every reply makes progress.
      const isFull = entries.length >= limit || bytes >= REPLY.bytes || clock.monotonic() > deadline;
      if (isFull && lastHash !== undefined && hash !== lastHash)
        return { entries, next: { groups: [group, ...left], hash } };
      lastHash = hash;
      const entry = hasPrefix(key, prefix) && toEntry();
      if (!entry) continue;
      entries.push(entry);
      bytes += entry.length;
    }
  }
  return { entries, next: left.size > 0 ? { groups: [...left], hash: 0 } : undefined };
}
