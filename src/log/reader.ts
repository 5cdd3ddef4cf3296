// Reads a source's log and its history for `freshet replay`, while a node may be appending, renaming segments and
// deleting them. The reader takes no lock and writes nothing. An open file stays readable after a rename or a deletion.
import { closeSync, existsSync, fstatSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../platform/errors.js';
import type { Folder } from './folder.js';
import { keptAmong } from './history.js';
import { type Batch, type BatchHeader, decodeBatch, Segment, segmentsAmong } from './segment.js';
import { decodeOpenPeriods, OPEN_PERIODS_FILE, type OpenPeriod } from './open-periods.js';

/** A value and when it arrived. */
export type TimedRecord = [value: unknown, at: number, ...rest: unknown[]];

const READ_AHEAD_BYTES = 2 ** 18;

/** Reads one segment, in the log or in the history. A batch is often a single record, so reads are buffered. */
class SegmentReader {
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
    if (offset < this.chunk.offset || offset + length > this.chunk.offset + this.chunk.bytes.length) {
      const bytes = Buffer.allocUnsafe(Math.max(length, READ_AHEAD_BYTES));
      this.chunk = {
        offset,
        bytes: bytes.subarray(0, readSync(this.descriptor, bytes, 0, bytes.length, offset)),
      };
    }
    return this.chunk.bytes.subarray(offset - this.chunk.offset, offset - this.chunk.offset + length);
  }
}

export class HistoryReader {
  private current: SegmentReader | undefined;

  constructor(readonly path: string) {}

  openPeriods(): OpenPeriod[] {
    const file = join(this.path, OPEN_PERIODS_FILE);
    return existsSync(file) ? decodeOpenPeriods(readFileSync(file)) : [];
  }

  /** Moves to the last segment that starts before `time`, or to the oldest, by binary search on first records. */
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
      // A segment is complete once it has a successor, but may have grown since the read above.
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
        this.current = new SegmentReader(this.path, file.first, openSync(join(this.path, file.name), 'r'));
      } catch (error) {
        if (codeOf(error) !== 'ENOENT') throw error;
      }
    }
  }

  private list(): { name: string; first: number }[] {
    // A listing can miss a file that is renamed during it. Only a rollback renames a file twice, so two listings suffice.
    const names = [...readdirSync(this.path), ...readdirSync(this.path)];
    const files = [...segmentsAmong(names), ...keptAmong(names)];
    return [...new Map(files.map((file) => [file.first, file])).values()].sort((a, b) => a.first - b.first);
  }
}
