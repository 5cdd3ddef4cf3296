// A table is an immutable file of rows, sorted by rank: key group, then hash. Format 1, little-endian:
//
//   file:   block… | index (msgpack) | length of the index (4) | crc32 of the index (4) | "FRT" | version (1)
//   block:  row… | crc32 of the rows (4)
//   row:    length (4) | hash (4) | group (1) | flags (1) | length of the key (2) | touchedAt (8) | dueAt (8) | key | msgpack
//
// Rows of equal rank share a block, so finding a key takes one read. Only the index is kept in memory.
import { crc32 } from 'node:zlib';
import { decode, encodeTransient } from '../platform/codec.js';
import { FreshetError } from '../platform/errors.js';
import type { TableHandle } from '../api/snapshot.js';
import type { TimeField } from './backend.js';
import { maskOf, type Row, type Slot } from './row.js';
import type { TableFiles } from './table-files.js';

const MAGIC = 'FRT\x01';
const FOOTER_BYTES = 12;
const CRC_BYTES = 4;
const BLOCK_BYTES = 1_024;
/** How much is read or written at once when scanning or writing a whole table. */
const IO_BYTES = 64 * 2 ** 10;
const FILTER_BITS_PER_ROW = 12;

/** Single blocks are all read into this buffer, so a row found in one is valid only until the next read. */
const scratchBlock = Buffer.allocUnsafeSlow(IO_BYTES);

const AT = { hash: 4, group: 8, flags: 9, keyLength: 10, touchedAt: 12, dueAt: 20, key: 28 };
const FLAG = { page: 1, deleted: 2, valueOnly: 4 };

interface Index {
  /** The rank of each block's first row. */
  ranks: Float64Array;
  /** Where each block starts, and where the last one ends. */
  offsets: Uint32Array;
  lastRank: number;
  /** Each block's earliest time. Absent if no row has such a time. */
  touchedAt?: Float64Array;
  dueAt?: Float64Array;
  /** A Bloom filter in which each hash sets four bits of one word. */
  filter: Int32Array;
}

export const rankOf = (group: number, hash: number): number => group * 2 ** 32 + (hash >>> 0);

const filterWord = (hash: number, words: number): number => (Math.imul(hash, 0x9e3779b1) >>> 1) % words;

function filterBits(hash: number): number {
  const mixed = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22)) | (1 << (mixed >>> 17)) | (1 << (mixed >>> 12));
}

/** `Buffer.readInt32LE` checks its argument, which would be most of the cost of scanning a block. */
const int32At = (bytes: Buffer, at: number): number =>
  bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);

const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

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

type TableSource = Pick<TableFiles, 'sizeOf' | 'read' | 'discard'>;

function readIndex(files: TableSource, { name, bytes }: TableHandle): Index | undefined {
  if (files.sizeOf(name) !== bytes) return undefined;
  const footer = files.read(name, bytes - FOOTER_BYTES, FOOTER_BYTES);
  const length = footer.readUInt32LE(0);
  if (footer.toString('latin1', 8) !== MAGIC || length > bytes - FOOTER_BYTES) return undefined;
  const index = files.read(name, bytes - FOOTER_BYTES - length, length);
  return length > 0 && crc32(index) === footer.readUInt32LE(4) ? decode(index) : undefined;
}

export class DamagedTable extends FreshetError {}

/** Reads one table file. */
export class Table {
  /** By field: the block with the earliest time that `takeEarliest` has not returned yet. */
  private readonly earliestBlock: Partial<Record<TimeField, number>> = {};
  private readonly hasTouchedAt: boolean;

  constructor(
    private readonly files: TableSource,
    readonly handle: TableHandle,
    private readonly index: Index,
  ) {
    // Only a step with a time to live or a cap needs these times, so they are dropped and read again on demand.
    this.hasTouchedAt = !!index.touchedAt;
    index.touchedAt = undefined;
  }

  /** Returns `undefined` unless this node has the file and its index is intact. */
  static open(files: TableSource, handle: TableHandle): Table | undefined {
    const index = readIndex(files, handle);
    return index && new Table(files, handle, index);
  }

  get lastRank(): number {
    return this.index.lastRank;
  }

  find({ key, isPage, group, hash }: Row): StoredRow | undefined {
    const { filter } = this.index;
    const bits = filterBits(hash);
    if ((filter[filterWord(hash, filter.length)]! & bits) !== bits) return undefined;
    const block = this.readBlock(this.blockOf(rankOf(group, hash)));
    for (const row = new StoredRow(block, 0); row.at < block.length; row.at += row.length) {
      if (row.hash === hash && row.group === group && row.isPage === isPage && row.key === key) return row;
    }
    return undefined;
  }

  /** The rows of each block in turn, from the block that would hold `fromRank`. */
  *blocks(fromRank: number): Generator<Buffer, undefined> {
    const { offsets } = this.index;
    for (let block = this.blockOf(fromRank); block < offsets.length - 1;) {
      const start = offsets[block]!;
      const buffer = this.files.read(
        this.handle.name,
        start,
        Math.max(IO_BYTES, offsets[block + 1]! - start),
      );
      do yield this.checked(buffer.subarray(offsets[block]! - start, offsets[++block]! - start));
      while (offsets[block + 1]! - start <= buffer.length);
    }
  }

  earliest(field: TimeField): number {
    if (field === 'touchedAt' && this.hasTouchedAt)
      this.index.touchedAt ??= (readIndex(this.files, this.handle) ?? this.damaged()).touchedAt;
    const times = this.index[field];
    if (!times) return Infinity;
    let block = this.earliestBlock[field];
    if (block === undefined) {
      block = 0;
      for (let i = 1; i < times.length; i++) if (times[i]! < times[block]!) block = i;
      this.earliestBlock[field] = block;
    }
    return times[block]!;
  }

  /** Some of the rows whose time is `earliest(field)`. No row is returned twice. */
  takeEarliest(field: TimeField): StoredRow[] {
    const time = this.earliest(field);
    const number = this.earliestBlock[field]!;
    const block = this.readBlock(number);
    const rows: StoredRow[] = [];
    let next = Infinity;
    for (const row = new StoredRow(block, 0); row.at < block.length; row.at += row.length) {
      if (row.time(field) === time) rows.push(new StoredRow(block, row.at));
      else if (row.time(field) > time) next = Math.min(next, row.time(field));
    }
    this.index[field]![number] = next;
    this.earliestBlock[field] = undefined;
    return rows;
  }

  /** The whole file. */
  read(): Buffer {
    const bytes = this.files.read(this.handle.name, 0, this.handle.bytes);
    return crc32(bytes) === this.handle.crc ? bytes : this.damaged();
  }

  private blockOf(rank: number): number {
    const { ranks } = this.index;
    let low = 0;
    for (let high = ranks.length - 1; low < high;) {
      const middle = (low + high + 1) >> 1;
      if (ranks[middle]! <= rank) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  private readBlock(block: number): Buffer {
    const { offsets } = this.index;
    return this.checked(
      this.files.read(this.handle.name, offsets[block]!, offsets[block + 1]! - offsets[block]!, scratchBlock),
    );
  }

  private checked(block: Buffer): Buffer {
    const rows = block.subarray(0, -CRC_BYTES);
    return rows.length > 0 && crc32(rows) === block.readUInt32LE(rows.length) ? rows : this.damaged();
  }

  private damaged(): never {
    this.files.discard(this.handle.name);
    throw new DamagedTable(`this node's copy of the state table ${this.handle.name} is damaged`);
  }
}

/** Writes one table from rows given in rank order. */
export class TableWriter {
  lastRank = -1;
  private buffer = Buffer.allocUnsafeSlow(2 * IO_BYTES);
  private view = viewOf(this.buffer);
  private filled = 0;
  private blockStart = 0;
  private written = 0;
  private crc = 0;
  private readonly hashes: number[] = [];
  private readonly groups: number[] = [];
  private readonly columns = { ranks: [], offsets: [], touchedAt: [], dueAt: [] } as Record<
    'ranks' | 'offsets' | TimeField,
    number[]
  >;

  constructor(
    private readonly files: TableFiles,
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
    this.endBlock();
    const { ranks, offsets, touchedAt, dueAt } = this.columns;
    const filter = new Int32Array(Math.ceil((this.hashes.length * FILTER_BITS_PER_ROW) / 32));
    for (const hash of this.hashes) filter[filterWord(hash, filter.length)]! |= filterBits(hash);
    const unlessEmpty = (times: number[]) =>
      times.some(Number.isFinite) ? Float64Array.from(times) : undefined;
    const index: Index = {
      ranks: Float64Array.from(ranks),
      offsets: Uint32Array.from([...offsets, this.bytes]),
      touchedAt: unlessEmpty(touchedAt),
      dueAt: unlessEmpty(dueAt),
      lastRank: this.lastRank,
      filter,
    };
    const encoded = encodeTransient(index);
    const footer = Buffer.alloc(FOOTER_BYTES, MAGIC, 'latin1');
    footer.writeUInt32LE(encoded.length, 0);
    footer.writeUInt32LE(crc32(encoded), 4);
    this.write(Buffer.concat([this.buffer.subarray(0, this.filled), encoded, footer]));
    const handle = { name: this.name, groups: maskOf(this.groups), bytes: this.written, crc: this.crc };
    return new Table(this.files, handle, index);
  }

  /** Indexes a row, and returns where in `buffer` there is room for it. */
  private begin({ group, hash }: Row | StoredRow, touchedAt: number, dueAt: number, room: number): number {
    const rank = rankOf(group, hash);
    const { columns } = this;
    if (this.filled - this.blockStart >= BLOCK_BYTES && rank !== this.lastRank) this.endBlock();
    if (this.filled === this.blockStart) {
      columns.ranks.push(rank);
      columns.offsets.push(this.bytes);
      columns.touchedAt.push(touchedAt);
      columns.dueAt.push(dueAt);
    }
    const block = columns.ranks.length - 1;
    columns.touchedAt[block] = Math.min(columns.touchedAt[block]!, touchedAt);
    columns.dueAt[block] = Math.min(columns.dueAt[block]!, dueAt);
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
    const crc = crc32(this.buffer.subarray(this.blockStart, this.filled));
    this.filled = this.buffer.writeUInt32LE(crc, this.filled);
    if (this.filled >= IO_BYTES) this.write(this.buffer.subarray(0, this.filled));
    this.blockStart = this.filled;
  }

  private write(bytes: Buffer): void {
    this.files.write(this.name, this.written, bytes);
    this.crc = crc32(bytes, this.crc);
    this.written += bytes.length;
    this.filled = 0;
  }
}
