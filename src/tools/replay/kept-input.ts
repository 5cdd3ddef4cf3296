import { isLocked } from '../../platform/lock.js';
import { HistoryReader, type TimedRecord } from '../../log/reader.js';
import type { Batch } from '../../log/segment.js';
import type { OpenPeriod } from '../../log/open-periods.js';
import { Tuple } from '../../runtime/tuple.js';
import { NO_KEY } from '../../api/keys.js';
import type { KeptLog } from './scope.js';

/** Input that arrived between these times, and is not read. `since` is -Infinity before the first record. */
export interface Gap {
  since: number;
  until: number;
}

/** A read position in one log. */
export class Cursor {
  readonly reader: HistoryReader;
  /** When the last record that was taken arrived. */
  private lastAt = -Infinity;
  private batch: Batch<TimedRecord> | undefined;
  private index = 0;
  private expected = 0;
  private isAtEnd = false;

  constructor(readonly log: KeptLog) {
    this.reader = new HistoryReader(log.path);
  }

  /** When the next record arrived, or Infinity at the end. */
  get at(): number {
    while (!this.isAtEnd && this.index >= (this.batch?.records.length ?? 0)) {
      [this.batch, this.index] = [this.reader.next(), 0];
      this.isAtEnd = !this.batch;
    }
    return this.batch?.records[this.index]![1] ?? Infinity;
  }

  /** Whether the source was behind its sender when it took the next record. */
  get isBehind(): boolean {
    return this.at < Infinity && this.batch!.records[this.index]![3] === true;
  }

  /** What is missing before the next record. */
  get gap(): Gap | undefined {
    return this.batch!.first + this.index > this.expected
      ? { since: this.lastAt, until: this.at }
      : undefined;
  }

  /** The next record, with the origin that a run gave it. */
  take(): Tuple {
    const { records, first, session } = this.batch!;
    const position = first + this.index;
    const [value, at] = records[this.index++]!;
    this.expected = position + 1;
    this.lastAt = at;
    return new Tuple(value, NO_KEY, { log: session, position, at }, 0);
  }

  /** Looks again for records that have been written since the cursor reached the end. */
  follow(): void {
    this.isAtEnd = false;
  }
}

function lastArrivalIn(reader: HistoryReader): number {
  let at = -Infinity;
  reader.seek(Infinity);
  for (let batch; (batch = reader.next());) at = batch.records.at(-1)![1];
  return at;
}

/** The logs of a topology's sources, merged in order of arrival. */
export class KeptInput {
  readonly cursors: Cursor[];
  /** When a run had the logs open, oldest first. */
  readonly uptimes: OpenPeriod[];
  /** The last time at which a run is known to have been up. */
  readonly lastUp: number;

  /** Reading starts at `time`, or a little before. */
  constructor(logs: readonly KeptLog[], time: number) {
    this.cursors = logs.map((log) => new Cursor(log));
    this.uptimes = this.cursors.flatMap(({ reader }) => reader.openPeriods()).sort((a, b) => a.from - b.from);
    const arrivals = this.cursors.map(({ reader }) => lastArrivalIn(reader));
    this.lastUp = Math.max(...this.uptimes.map(({ until }) => until), ...arrivals);
    for (const { reader } of this.cursors) reader.seek(time);
  }

  get isLive(): boolean {
    return this.cursors.some(({ log }) => isLocked(log.path));
  }

  /** The cursor whose record comes next, if that arrived before `time`. */
  nextBefore(time: number): Cursor | undefined {
    let next = this.cursors[0]!;
    for (const cursor of this.cursors) if (cursor.at < next.at) next = cursor;
    return next.at < time ? next : undefined;
  }

  follow(): void {
    for (const cursor of this.cursors) cursor.follow();
  }

  close(): void {
    for (const { reader } of this.cursors) reader.close();
  }
}
