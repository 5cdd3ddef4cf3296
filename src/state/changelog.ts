// A chunk is a msgpack array with five fields for each row: key, touchedAt, wakeAt, kind, value. `touchedAt` is null
// for a deleted row. `kind` is the timer's cause, or that and the named slots, or true for a page.
import { decode, encodeEach } from '../platform/codec.js';
import type { StateChunk } from '../api/snapshot.js';
import { GROUPS, Row, type Slot } from './row.js';

const FIELDS = 5;
/** A group is rewritten early once its chunks pass this size, and this many times that of its rows. */
const OVERGROWN = { bytes: 64 * 2 ** 10, times: 4 };

type Kind = number | [number, Map<string, Slot>] | true;

function fieldsOf(rows: readonly Row[]): unknown[] {
  const fields: unknown[] = [];
  for (const { key, isPage, deleted, touchedAt, wakeAt, cause, named, value } of rows) {
    const kind: Kind = isPage || (named ? [cause, named] : cause);
    fields.push(key, deleted ? null : touchedAt, wakeAt, kind, value);
  }
  return fields;
}

export function* rowsOf({ group, bytes }: StateChunk): Generator<Row> {
  const fields = decode<unknown[]>(bytes);
  for (let i = 0; i < fields.length; i += FIELDS) {
    const [key, touchedAt, kind] = [
      fields[i] as string,
      fields[i + 1] as number | null,
      fields[i + 3] as Kind,
    ];
    const row = kind === true ? new Row(key, true, group) : new Row(key);
    row.deleted = touchedAt === null;
    row.touchedAt = touchedAt ?? 0;
    row.wakeAt = fields[i + 2] as number | undefined;
    if (typeof kind === 'number') row.cause = kind;
    else if (kind !== true) [row.cause, row.named] = kind;
    row.value = fields[i + 4];
    row.bytes = Math.ceil((bytes.length * FIELDS) / fields.length);
    yield row;
  }
}

class Group {
  rows: Row[] = [];
  changed: Row[] = [];
  /** The size of its chunks in the checkpoint store. */
  savedBytes = 0;
  /** Those chunks are out of date, since a table has taken their rows. */
  isStale = false;

  get isOvergrown(): boolean {
    if (this.savedBytes < OVERGROWN.bytes) return false;
    return this.savedBytes > OVERGROWN.times * this.rows.reduce((sum, { bytes }) => sum + bytes, 0);
  }
}

/** The rows that no table holds as they are. They travel inside checkpoints, as chunks. Small state is all here. */
export class Changelog {
  size = 0;
  private readonly groups = GROUPS.map(() => new Group());
  /** Snapshots rewrite the owned groups in rotation, so that old chunks can be deleted. */
  private nextInFull = 0;

  constructor(private readonly owned: readonly number[]) {}

  add(row: Row): void {
    row.place = this.groups[row.group]!.rows.push(row) - 1;
    this.size++;
  }

  remove(row: Row): void {
    const { rows } = this.groups[row.group]!;
    const last = rows.pop()!;
    if (last !== row) rows[(last.place = row.place)] = last;
    row.place = -1;
    this.size--;
  }

  markChanged(row: Row): void {
    if (row.dirty) return;
    row.dirty = true;
    this.groups[row.group]!.changed.push(row);
  }

  noteSaved({ group, full, bytes }: StateChunk): void {
    const saved = this.groups[group]!;
    saved.savedBytes = (full ? 0 : saved.savedBytes) + bytes.length;
  }

  /** Every row, in the order of a table. */
  sorted(): Row[] {
    const byHash = (a: Row, b: Row): number => (a.hash >>> 0) - (b.hash >>> 0);
    return ([] as Row[]).concat(...this.groups.map(({ rows }) => rows.toSorted(byHash)));
  }

  /** A table has taken every row. */
  clear(): void {
    for (const group of this.groups) {
      for (const row of group.rows) {
        row.place = -1;
        row.dirty = false;
      }
      group.rows = [];
      group.changed = [];
      group.isStale = group.savedBytes > 0;
    }
    this.size = 0;
  }

  /**
   * What changed, and about as many unchanged rows, so the cost follows the changes and not the size.
   * It changes nothing until `commit`.
   */
  encode(): { chunk: StateChunk; rows: Row[] }[] {
    const inFull = this.rotate();
    const due = this.owned.flatMap((group) => {
      const { rows, changed, isStale, isOvergrown } = this.groups[group]!;
      const full = isStale || isOvergrown || inFull.has(group);
      return full || changed.length > 0 ? [{ group, full, rows: full ? rows : changed }] : [];
    });
    const encoded = encodeEach(due.map(({ rows }) => fieldsOf(rows)));
    return due.map(({ group, full, rows }, i) => ({ chunk: { group, full, bytes: encoded[i]! }, rows }));
  }

  /** These chunks go into a checkpoint. Returns the rows that had changed. */
  commit(chunks: readonly StateChunk[]): Row[] {
    for (const chunk of chunks) this.noteSaved(chunk);
    const changed = ([] as Row[]).concat(...this.groups.map((group) => group.changed));
    for (const row of changed) row.dirty = false;
    for (const group of this.groups) {
      group.changed = [];
      group.isStale = false;
    }
    return changed;
  }

  private rotate(): Set<number> {
    const { owned } = this;
    const chosen = new Set<number>();
    let budget = owned.reduce((sum, group) => sum + this.groups[group]!.changed.length, 0);
    while (budget > 0 && chosen.size < owned.length) {
      const group = owned[this.nextInFull++ % owned.length]!;
      const { rows, changed } = this.groups[group]!;
      chosen.add(group);
      budget -= Math.max(0, rows.length - changed.length);
    }
    return chosen;
  }
}
