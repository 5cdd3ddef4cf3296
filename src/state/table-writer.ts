import { crc32 } from 'node:zlib';
import { encodeTransient } from '../platform/codec.js';
import type { TimeField } from './backend.js';
import { encodeFilter } from './bloom-filter.js';
import { maskOf, type Row } from './row.js';
import { Table, type TableSource } from './table.js';
import type { TableFiles } from './table-files.js';
import {
  AT,
  CRC_BYTES,
  ENTRIES_PER_PAGE,
  ENTRY_AT,
  ENTRY_BYTES,
  FLAG,
  FOOTER_BYTES,
  MAGIC,
  PAGE_BYTES,
  rankOf,
  type StoredRow,
  type Summary,
  viewOf,
} from './table-format.js';

const BLOCK_BYTES = 1_024;
/** How much is written at once. */
const WRITE_BYTES = 64 * 2 ** 10;

type Entry = Record<keyof typeof ENTRY_AT, number>;

export interface TableTarget extends TableSource {
  readonly files: TableFiles;
}

function encodeIndex(entries: readonly Entry[], filter: Buffer): Buffer {
  const filterStart = entries.length * ENTRY_BYTES;
  const index = Buffer.alloc(filterStart + filter.length);
  const view = viewOf(index);
  entries.forEach(({ rank, start, end, touchedAt, dueAt }, block) => {
    const at = block * ENTRY_BYTES;
    view.setFloat64(at + ENTRY_AT.rank, rank, true);
    view.setUint32(at + ENTRY_AT.start, start, true);
    view.setUint32(at + ENTRY_AT.end, end, true);
    view.setFloat64(at + ENTRY_AT.touchedAt, touchedAt, true);
    view.setFloat64(at + ENTRY_AT.dueAt, dueAt, true);
  });
  index.set(filter, filterStart);
  return index;
}

/** Writes one table from rows given in rank order. */
export class TableWriter {
  lastRank = -1;
  private buffer = Buffer.allocUnsafeSlow(2 * WRITE_BYTES);
  private view = viewOf(this.buffer);
  private filled = 0;
  private blockStart = 0;
  private written = 0;
  private crc = 0;
  private readonly hashes: number[] = [];
  private readonly groups: number[] = [];
  private readonly entries: Entry[] = [];

  constructor(
    private readonly target: TableTarget,
    readonly name: string,
  ) {}

  get bytes(): number {
    return this.written + this.filled;
  }

  /** Returns the row's stored size. Throws, having added nothing, if the row cannot be encoded. */
  add(row: Row): number {
    const { key, isPage, deleted, value, wakeAt, named } = row;
    const valueOnly = wakeAt === undefined && !named;
    const content = encodeTransient(valueOnly ? value : [value, wakeAt, row.cause, named]);
    const hasTimes = !isPage && !deleted;
    const touchedAt = hasTimes ? row.touchedAt : Infinity;
    const dueAt = hasTimes ? row.dueAt : Infinity;
    const at = this.begin(row, touchedAt, dueAt, AT.key + 3 * key.length + content.length);
    const { buffer, view } = this;
    const keyLength = buffer.write(key, at + AT.key);
    const length = AT.key + keyLength + content.length;
    view.setUint32(at, length, true);
    view.setInt32(at + AT.hash, row.hash, true);
    buffer[at + AT.group] = row.group;
    buffer[at + AT.flags] =
      (isPage ? FLAG.page : 0) | (deleted ? FLAG.deleted : 0) | (valueOnly ? FLAG.valueOnly : 0);
    view.setUint16(at + AT.keyLength, keyLength, true);
    view.setFloat64(at + AT.touchedAt, touchedAt, true);
    view.setFloat64(at + AT.dueAt, dueAt, true);
    buffer.set(content, at + AT.key + keyLength);
    this.filled += length;
    return length;
  }

  copy(row: StoredRow): void {
    const { bytes, at, length } = row;
    const to = this.begin(row, row.time('touchedAt'), row.time('dueAt'), length);
    this.filled += bytes.copy(this.buffer, to, at, at + length);
  }

  finish(): Table {
    const { entries, hashes, lastRank } = this;
    this.endBlock();
    const earliestOf = (field: TimeField): number =>
      entries.reduce((time, entry) => Math.min(time, entry[field]), Infinity);
    const filter = encodeFilter(hashes);
    const summary: Summary = {
      blocks: entries.length,
      filterBytes: filter.length,
      indexStart: this.bytes,
      ranks: Float64Array.from(
        entries.filter((_, block) => block % ENTRIES_PER_PAGE === 0),
        ({ rank }) => rank,
      ),
      lastRank,
      earliest: { touchedAt: earliestOf('touchedAt'), dueAt: earliestOf('dueAt') },
    };
    const index = encodeIndex(entries, filter);
    for (let at = 0; at < index.length; at += PAGE_BYTES) {
      this.filled += index.copy(this.buffer, this.filled, at, at + PAGE_BYTES);
      this.appendChecksum();
    }
    const encoded = encodeTransient(summary);
    const footer = Buffer.alloc(FOOTER_BYTES, MAGIC, 'latin1');
    footer.writeUInt32LE(encoded.length, 0);
    footer.writeUInt32LE(crc32(encoded), 4);
    this.write(Buffer.concat([this.buffer.subarray(0, this.filled), encoded, footer]));
    const handle = { name: this.name, groups: maskOf(this.groups), bytes: this.written, crc: this.crc };
    return new Table(this.target, handle, summary);
  }

  /** Indexes a row, and returns where in `buffer` there is room for it. */
  private begin({ group, hash }: Row | StoredRow, touchedAt: number, dueAt: number, room: number): number {
    const rank = rankOf(group, hash);
    if (this.filled - this.blockStart >= BLOCK_BYTES && rank !== this.lastRank) this.endBlock();
    if (this.filled === this.blockStart)
      this.entries.push({ rank, start: this.bytes, end: 0, touchedAt, dueAt });
    const entry = this.entries.at(-1)!;
    entry.touchedAt = Math.min(entry.touchedAt, touchedAt);
    entry.dueAt = Math.min(entry.dueAt, dueAt);
    if (group !== this.groups.at(-1)) this.groups.push(group);
    this.hashes.push(hash);
    this.lastRank = rank;
    if (this.filled + room + CRC_BYTES > this.buffer.length) {
      this.buffer = Buffer.concat([this.buffer], this.buffer.length + room + CRC_BYTES);
      this.view = viewOf(this.buffer);
    }
    return this.filled;
  }

  private endBlock(): void {
    this.appendChecksum();
    this.entries.at(-1)!.end = this.bytes;
  }

  /** Ends a block or a page. */
  private appendChecksum(): void {
    const crc = crc32(this.buffer.subarray(this.blockStart, this.filled));
    this.filled = this.buffer.writeUInt32LE(crc, this.filled);
    if (this.filled >= WRITE_BYTES) this.write(this.buffer.subarray(0, this.filled));
    this.blockStart = this.filled;
  }

  private write(bytes: Buffer): void {
    this.target.files.write(this.name, this.written, bytes);
    this.crc = crc32(bytes, this.crc);
    this.written += bytes.length;
    this.filled = 0;
  }
}
