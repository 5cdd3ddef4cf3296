// The changelog is how a checkpoint carries the memtable: for each key group, a chunk with all its rows or the changed
// ones.
// A chunk is a msgpack array with five fields for each row: key, touchedAt, wakeAt, kind, value. `touchedAt` is null
// for a tombstone. `kind` is the timer's cause, or that and the named slots, or true for a page.
import { decode, encodeEach } from '../platform/codec.js';
import type { StateChunk } from '../api/snapshot.js';
import { Row, type Slot } from './row.js';

const FIELDS = 5;

type Kind = number | [number, Map<string, Slot>] | true;

function fieldsOf(rows: readonly Row[]): unknown[] {
  const fields: unknown[] = [];
  for (const { key, isPage, deleted, touchedAt, wakeAt, cause, named, value } of rows) {
    const kind: Kind = isPage || (named ? [cause, named] : cause);
    fields.push(key, deleted ? null : touchedAt, wakeAt, kind, value);
  }
  return fields;
}

export const encodeChunks = (chunks: readonly Row[][]): Uint8Array[] => encodeEach(chunks.map(fieldsOf));

export function* decodeChunk({ group, bytes }: StateChunk): Generator<Row> {
  const fields = decode<unknown[]>(bytes);
  for (let i = 0; i < fields.length; i += FIELDS) {
    const key = fields[i] as string;
    const touchedAt = fields[i + 1] as number | null;
    const kind = fields[i + 3] as Kind;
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
