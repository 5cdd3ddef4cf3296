// Reads a source's log, with its history, while a node may be appending to it, renaming its segments and deleting
// them. It takes no lock and writes nothing. An open file stays readable whatever becomes of its name.
import { closeSync, fstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../platform/errors.js';
import type { Folder, ReadableFolder } from './folder.js';
import { keptAmong } from './history.js';
import { type Batch, type BatchHeader, decodeBatch, Segment, segmentsAmong } from './segment.js';
import { readUptimes, type Uptime } from './uptimes.js';

/** A value and when it arrived. */
export type TimedRecord = [value: unknown, at: number, ...rest: unknown[]];

function readAt(descriptor: number, offset: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(descriptor, bytes, 0, length, offset));
}

/** One segment's file, under either of its names. A batch is often one record, so it reads ahead. */
class OpenSegment {
  private static readonly CHUNK_BYTES = 2 ** 18;
  private readonly segment: Segment;
  private chunk = { offset: 0, bytes: Buffer.alloc(0) as Buffer };
  private last: BatchHeader | undefined;

  constructor(
    path: string,
    readonly first: number,
    private readonly descriptor: number,
  ) {
    const read: Folder['read'] = (_, offset, length) => this.read(offset, length);
    this.segment = new Segment({ path, read } as Folder, first);
  }

  /** The next intact batch, if one has been written. */
  next(): Batch<TimedRecord> | undefined {
    let [stored] = this.segment.batches(this.last);
    if (!stored) {
      this.segment.bytes = fstatSync(this.descriptor).size;
      this.chunk = { offset: 0, bytes: Buffer.alloc(0) };
      [stored] = this.segment.batches(this.last);
    }
    this.last = stored ?? this.last;
    return stored && decodeBatch(stored);
  }

  close(): void {
    closeSync(this.descriptor);
  }

  private read(offset: number, length: number): Buffer {
    if (offset < this.chunk.offset || offset + length > this.chunk.offset + this.chunk.bytes.length)
      this.chunk = {
        offset,
        bytes: readAt(this.descriptor, offset, Math.max(length, OpenSegment.CHUNK_BYTES)),
      };
    return this.chunk.bytes.subarray(offset - this.chunk.offset, offset - this.chunk.offset + length);
  }
}

export class HistoryReader {
  private current: OpenSegment | undefined;

  constructor(readonly path: string) {}

  uptimes(): Uptime[] {
    const read: ReadableFolder['read'] = (name, offset, length) => {
      const descriptor = openSync(join(this.path, name), 'r');
      try {
        return readAt(descriptor, offset, length);
      } finally {
        closeSync(descriptor);
      }
    };
    return readUptimes({ list: () => readdirSync(this.path), read });
  }

  /** Goes to the last segment that starts before `time`, or to the oldest. It reads one batch of a few segments. */
  seek(time: number): void {
    const firsts = this.list().map(({ first }) => first);
    let [low, high] = [0, firsts.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      this.moveTo(firsts[middle]!);
      if ((this.current?.next()?.records[0]?.[1] ?? Infinity) < time) low = middle;
      else high = middle - 1;
    }
    this.moveTo(firsts[low] ?? 0);
  }

  /**
   * The next batch, or `undefined` at the end of what has been written so far. What was deleted or damaged meanwhile
   * shows as a gap in positions.
   */
  next(): Batch<TimedRecord> | undefined {
    if (!this.current) this.moveTo(0);
    while (this.current) {
      const batch = this.current.next();
      if (batch) return batch;
      const { first } = this.current;
      if (!this.list().some((file) => file.first > first)) return undefined;
      // A segment is complete once it has a successor, and may have grown just before.
      const last = this.current.next();
      if (last) return last;
      this.moveTo(first + 1);
    }
    return undefined;
  }

  close(): void {
    this.current?.close();
    this.current = undefined;
  }

  /** Opens the first segment that starts at `position` or later. */
  private moveTo(position: number): void {
    this.close();
    for (let file; !this.current && (file = this.list().find(({ first }) => first >= position));) {
      try {
        this.current = new OpenSegment(this.path, file.first, openSync(join(this.path, file.name), 'r'));
      } catch (error) {
        if (codeOf(error) !== 'ENOENT') throw error;
      }
    }
  }

  private list(): { name: string; first: number }[] {
    // One listing can miss a file that is renamed during it, and no file is renamed twice.
    const names = [...readdirSync(this.path), ...readdirSync(this.path)];
    const files = [...segmentsAmong(names), ...keptAmong(names)];
    return [...new Map(files.map((file) => [file.first, file])).values()].sort((a, b) => a.first - b.first);
  }
}
