// A table is an immutable file of rows, sorted by rank: key group, then hash. Format 2, little-endian:
//
//   file:    block… | page… | summary (msgpack) | length of the summary (4) | crc32 of it (4) | "FRT" | version (1)
//   block:   row… | crc32 of the rows (4)
//   row:     length (4) | hash (4) | group (1) | flags (1) | length of the key (2) | touchedAt (8) | dueAt (8) | key | msgpack
//   page:    the next 1,024 bytes of the index, or its rest | crc32 of those (4)
//   index:   an entry for each block | a Bloom filter (bloom-filter.ts)
//   entry:   first rank (8) | start (4) | end (4) | earliest touchedAt (8) | earliest dueAt (8)
//
// Rows of equal rank share a block, so finding a key reads one block. Only the summary stays in memory.
import { decode } from '../platform/codec.js';
import type { TimeField } from './backend.js';
import type { Row, Slot } from './row.js';

export const MAGIC = 'FRT\x02';
export const FOOTER_BYTES = 12;
export const CRC_BYTES = 4;
export const PAGE_BYTES = 1_024;
export const ENTRY_BYTES = 32;
export const ENTRIES_PER_PAGE = PAGE_BYTES / ENTRY_BYTES;

export const AT = { hash: 4, group: 8, flags: 9, keyLength: 10, touchedAt: 12, dueAt: 20, key: 28 };
export const FLAG = { page: 1, deleted: 2, valueOnly: 4 };
export const ENTRY_AT = { rank: 0, start: 8, end: 12, touchedAt: 16, dueAt: 24 };

export interface Summary {
  blocks: number;
  filterBytes: number;
  /** Where the first page starts in the file. */
  indexStart: number;
  /** The rank of the first entry in each page of entries. */
  ranks: Float64Array;
  lastRank: number;
  earliest: Record<TimeField, number>;
}

export const rankOf = (group: number, hash: number): number => group * 2 ** 32 + (hash >>> 0);

export const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** `Buffer.readInt32LE` checks its argument, which would be most of the cost of scanning a block. */
const int32At = (bytes: Buffer, at: number): number =>
  bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);

/** A view of the row that starts at `at` in a block whose checksum has been verified. */
export class StoredRow {
  constructor(
    public bytes: Buffer,
    public at: number,
  ) {}

  get length(): number {
    return int32At(this.bytes, this.at);
  }

  get hash(): number {
    return int32At(this.bytes, this.at + AT.hash);
  }

  get group(): number {
    return this.bytes[this.at + AT.group]!;
  }

  get isPage(): boolean {
    return this.has(FLAG.page);
  }

  get deleted(): boolean {
    return this.has(FLAG.deleted);
  }

  get key(): string {
    return this.bytes.toString('utf8', this.at + AT.key, this.keyEnd);
  }

  time(field: TimeField): number {
    return this.bytes.readDoubleLE(this.at + AT[field]);
  }

  hasKeyOf(other: StoredRow): boolean {
    const length = this.keyEnd - this.at;
    if (this.isPage !== other.isPage || length !== other.keyEnd - other.at) return false;
    for (let i = AT.key; i < length; i++)
      if (this.bytes[this.at + i] !== other.bytes[other.at + i]) return false;
    return true;
  }

  readInto(row: Row): void {
    const content = decode(this.bytes.subarray(this.keyEnd, this.at + this.length));
    if (this.has(FLAG.valueOnly)) row.value = content;
    else
      [row.value, row.wakeAt, row.cause, row.named] = content as [unknown, number, number, Map<string, Slot>];
    row.touchedAt = this.time('touchedAt');
    row.bytes = this.length;
  }

  private get keyEnd(): number {
    return this.at + AT.key + this.bytes.readUInt16LE(this.at + AT.keyLength);
  }

  private has(flag: number): boolean {
    return (this.bytes[this.at + AT.flags]! & flag) !== 0;
  }
}
