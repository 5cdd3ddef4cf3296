import { crc32 } from 'node:zlib';
import { decode } from '../platform/codec.js';
import { FreshetError } from '../platform/errors.js';
import type { TableHandle } from '../api/snapshot.js';
import type { TimeField } from './backend.js';
import { bucketOf, mayHold } from './bloom-filter.js';
import { emptySlots, type PageCache, type PageSlots } from './page-cache.js';
import type { Row } from './row.js';
import type { TableFiles } from './table-files.js';
import {
  CRC_BYTES,
  ENTRIES_PER_PAGE,
  ENTRY_AT,
  ENTRY_BYTES,
  FOOTER_BYTES,
  MAGIC,
  PAGE_BYTES,
  rankOf,
  StoredRow,
  type Summary,
  viewOf,
} from './table-format.js';

/** Single blocks and pages are all read into this buffer, so a row found in one is valid only until the next read. */
const scratch = Buffer.allocUnsafeSlow(64 * 2 ** 10);

export interface TableSource {
  readonly files: Pick<TableFiles, 'sizeOf' | 'read' | 'discard'>;
  readonly pages: PageCache;
}

export class DamagedTable extends FreshetError {}

/** The last of `count` indexes whose rank is no more than `rank`, or 0 if there is none. */
function lastUpTo(rank: number, count: number, rankAt: (index: number) => number): number {
  let low = 0;
  for (let high = count - 1; low < high;) {
    const middle = (low + high + 1) >> 1;
    if (rankAt(middle) <= rank) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Reads one table file. table-format.ts has the format. */
export class Table {
  private readonly indexBytes: number;
  private readonly slots: PageSlots;
  /** By field: each block's earliest time that `takeEarliest` has not returned yet. Read when the first is due. */
  private readonly blockTimes: Partial<Record<TimeField, Float64Array>> = {};

  constructor(
    private readonly source: TableSource,
    readonly handle: TableHandle,
    private readonly summary: Summary,
  ) {
    this.indexBytes = summary.blocks * ENTRY_BYTES + summary.filterBytes;
    this.slots = emptySlots(Math.ceil(this.indexBytes / PAGE_BYTES));
  }

  /** Returns `undefined` unless this node has the file and its summary is intact. */
  static open(source: TableSource, handle: TableHandle): Table | undefined {
    const [{ files }, { name, bytes }] = [source, handle];
    if (files.sizeOf(name) !== bytes) return undefined;
    const footer = files.read(name, bytes - FOOTER_BYTES, FOOTER_BYTES);
    const length = footer.readUInt32LE(0);
    if (footer.toString('latin1', 8) !== MAGIC || length > bytes - FOOTER_BYTES) return undefined;
    const summary = files.read(name, bytes - FOOTER_BYTES - length, length);
    const isIntact = length > 0 && crc32(summary) === footer.readUInt32LE(4);
    return isIntact ? new Table(source, handle, decode(summary)) : undefined;
  }

  get lastRank(): number {
    return this.summary.lastRank;
  }

  find({ key, isPage, group, hash }: Row): StoredRow | undefined {
    const { blocks, filterBytes } = this.summary;
    const bucket = this.cached(blocks * ENTRY_BYTES + bucketOf(hash, filterBytes));
    if (!mayHold(this.source.pages.view, bucket, hash)) return undefined;
    const block = this.readBlock(this.blockOf(rankOf(group, hash)));
    for (const row = new StoredRow(block, 0); row.at < block.length; row.at += row.length) {
      if (row.hash === hash && row.group === group && row.isPage === isPage && row.key === key) return row;
    }
    return undefined;
  }

  /** The rows of each block in turn, from the block that would hold `fromRank`. */
  *blocks(fromRank: number): Generator<Buffer, undefined> {
    for (const entries of this.entriesFrom(fromRank > this.summary.ranks[0]! ? this.blockOf(fromRank) : 0)) {
      const first = entries.getUint32(ENTRY_AT.start, true);
      const length = entries.getUint32(entries.byteLength - ENTRY_BYTES + ENTRY_AT.end, true) - first;
      const bytes = this.source.files.read(this.handle.name, first, length);
      for (let at = 0, start = 0; at < entries.byteLength; at += ENTRY_BYTES)
        yield this.checked(
          bytes.subarray(start, (start = entries.getUint32(at + ENTRY_AT.end, true) - first)),
        );
    }
  }

  earliest(field: TimeField): number {
    return this.summary.earliest[field];
  }

  /** Some of the rows whose time is `earliest(field)`. No row is returned twice. */
  takeEarliest(field: TimeField): StoredRow[] {
    const time = this.earliest(field);
    const times = (this.blockTimes[field] ??= this.readTimes(field));
    const number = times.indexOf(time);
    const block = this.readBlock(number);
    const rows: StoredRow[] = [];
    let next = Infinity;
    for (const row = new StoredRow(block, 0); row.at < block.length; row.at += row.length) {
      if (row.time(field) === time) rows.push(new StoredRow(block, row.at));
      else if (row.time(field) > time) next = Math.min(next, row.time(field));
    }
    times[number] = next;
    for (let i = 0; i < times.length; i++) if (times[i]! < next) next = times[i]!;
    this.summary.earliest[field] = next;
    if (next === Infinity) this.blockTimes[field] = undefined;
    return rows;
  }

  /** The whole file. */
  read(): Buffer {
    const bytes = this.source.files.read(this.handle.name, 0, this.handle.bytes);
    return crc32(bytes) === this.handle.crc ? bytes : this.damaged();
  }

  /** Frees the table's share of the page cache. */
  uncache(): void {
    this.source.pages.removeAll(this.slots);
  }

  private blockOf(rank: number): number {
    const { ranks, blocks } = this.summary;
    const { view } = this.source.pages;
    const first = ENTRIES_PER_PAGE * lastUpTo(rank, ranks.length, (page) => ranks[page]!);
    const at = this.cached(first * ENTRY_BYTES) + ENTRY_AT.rank;
    const count = Math.min(ENTRIES_PER_PAGE, blocks - first);
    return first + lastUpTo(rank, count, (entry) => view.getFloat64(at + entry * ENTRY_BYTES, true));
  }

  /** Where this byte of the index is in the page cache's view, until another page is read. */
  private cached(byte: number): number {
    const { pages } = this.source;
    const page = Math.floor(byte / PAGE_BYTES);
    const start = pages.find(this.slots, page) ?? pages.add(this.slots, page, this.readPage(page, scratch));
    return start + (byte % PAGE_BYTES);
  }

  /** The entries from a block's on, a page at a time. They bypass the cache, since a scan needs each page once. */
  private *entriesFrom(block: number): Generator<DataView> {
    const end = this.summary.blocks * ENTRY_BYTES;
    for (let page = Math.floor(block / ENTRIES_PER_PAGE); page * PAGE_BYTES < end; page++) {
      const start = page * PAGE_BYTES;
      yield viewOf(this.readPage(page).subarray(Math.max(0, block * ENTRY_BYTES - start), end - start));
    }
  }

  private readTimes(field: TimeField): Float64Array {
    const times = new Float64Array(this.summary.blocks);
    let block = 0;
    for (const entries of this.entriesFrom(0))
      for (let at = ENTRY_AT[field]; at < entries.byteLength; at += ENTRY_BYTES)
        times[block++] = entries.getFloat64(at, true);
    return times;
  }

  private readPage(page: number, spare?: Buffer): Buffer {
    const start = this.summary.indexStart + page * (PAGE_BYTES + CRC_BYTES);
    const length = Math.min(PAGE_BYTES, this.indexBytes - page * PAGE_BYTES) + CRC_BYTES;
    return this.checked(this.source.files.read(this.handle.name, start, length, spare));
  }

  private readBlock(block: number): Buffer {
    const { files, pages } = this.source;
    const entry = this.cached(block * ENTRY_BYTES);
    const start = pages.view.getUint32(entry + ENTRY_AT.start, true);
    const end = pages.view.getUint32(entry + ENTRY_AT.end, true);
    return this.checked(files.read(this.handle.name, start, end - start, scratch));
  }

  /** A block or a page, without its checksum. */
  private checked(stored: Buffer): Buffer {
    const content = stored.subarray(0, -CRC_BYTES);
    return content.length > 0 && crc32(content) === stored.readUInt32LE(content.length)
      ? content
      : this.damaged();
  }

  private damaged(): never {
    this.source.files.discard(this.handle.name);
    throw new DamagedTable(`this node's copy of the state table ${this.handle.name} is damaged`);
  }
}
