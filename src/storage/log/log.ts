import { Serial } from '../../platform/async.js';
import { Queue } from '../../platform/queue.js';
import type { LogMark } from '../../topology/snapshot.js';
import type { Folder } from './folder.js';
import { type Label, LABEL_FILE, readLabel, writeLabel } from './label.js';
import { type Batch, type BatchHeader, Segment } from './segment.js';

const MAX_SEGMENT_BYTES = 4 * 2 ** 20;
/** The log is trimmed a segment at a time, so a small cap needs small segments. */
const LEAST_SEGMENTS = 8;
const MAX_FRESH_BYTES = 2 ** 20;
const MAX_TAIL_SEGMENTS = 16;

interface Located {
  segment: Segment;
  header: BatchHeader;
}

export interface LogSettings {
  maxBytes: number;
  /** Eight random characters. */
  session: string;
  warn(message: string): void;
}

/** Numbered records on disk, with one writer and one reader. */
export class Log<R> {
  /** The position that the next record gets. */
  end = 0;
  bytes = 0;
  readonly session: string;
  private readonly label: Label;
  private readonly segments: Segment[];
  private readonly segmentBytes: number;
  private readonly endAtOpening: number;
  private readonly unsynced = new Set<string>();
  private readonly syncs = new Serial();
  /** Batches just written, so that a reader who keeps up never reads the disk. */
  private fresh = new Queue<Located & { batch: Batch<R> }>();
  private freshBytes = 0;
  private lastRead: Located | undefined;

  /** Closes the folder if it cannot, so that its lock does not stand in the way of another try. */
  static open<R>(folder: Folder, settings: LogSettings): Log<R> {
    try {
      return new Log(folder, settings);
    } catch (error) {
      folder.close();
      throw error;
    }
  }

  constructor(
    private readonly folder: Folder,
    private readonly settings: LogSettings,
  ) {
    this.session = settings.session;
    this.segmentBytes = Math.min(MAX_SEGMENT_BYTES, settings.maxBytes / LEAST_SEGMENTS);
    const label = readLabel(folder);
    this.label = label ?? { id: settings.session, released: 0 };
    if (!label) this.saveLabel();
    this.segments = Segment.findAll(folder);
    if (this.segments.length === 0) this.addSegment();
    else this.cutTornTail();
    this.bytes = this.segments.reduce((sum, { bytes }) => sum + bytes, 0);
    this.endAtOpening = this.end;
    // What the last process wrote may not have reached the disk yet.
    for (const { name } of this.segments.slice(-2)) this.unsynced.add(name);
  }

  get id(): string {
    return this.label.id;
  }

  /** The first position that is still held. */
  get start(): number {
    return this.segments[0]!.first;
  }

  /** Where `start` will be once the oldest segment has gone, if it can go. */
  get nextStart(): number | undefined {
    return this.segments[1]?.first;
  }

  /** A position that the owner keeps with the log: how far a buffer may be read, or a source's sender has let go. */
  get released(): number {
    return Math.min(this.label.released, this.end);
  }

  set released(position: number) {
    if (position === this.label.released) return;
    this.label.released = position;
    this.saveLabel();
  }

  /** Sets `released` without adding to the next sync, which spares the disk. A power cut may bring back an older value. */
  releaseLazily(position: number): void {
    if (position === this.label.released) return;
    this.label.released = position;
    writeLabel(this.folder, this.label);
  }

  mark(position: number): LogMark {
    return { logId: this.id, session: this.session, position };
  }

  /** The position that a mark stands for, or `undefined` if it was taken in another log. */
  positionOf(given: LogMark | undefined): number | undefined {
    const mark = [given, ...(given?.earlier ?? [])].find((each) => each?.logId === this.id);
    if (!mark) return undefined;
    // If the disk lost a tail that it had confirmed, those positions now hold new records.
    return mark.session === this.session ? mark.position : Math.min(mark.position, this.endAtOpening);
  }

  /** Writes all of `records`, or throws and writes none. */
  append(records: R[]): void {
    this.rollIfDue();
    const segment = this.segments.at(-1)!;
    const batch = { first: this.end, session: this.session, records };
    const header = segment.append(batch);
    const size = header.nextOffset - header.offset;
    this.end = header.end;
    this.bytes += size;
    this.unsynced.add(segment.name);
    if (this.freshBytes > MAX_FRESH_BYTES) return;
    this.fresh.push({ segment, header, batch });
    this.freshBytes += size;
  }

  /** The first intact batch that ends after `position`. */
  read(position: number): Batch<R> | undefined {
    for (let next = this.fresh.peek(); next && next.header.first <= position; next = this.fresh.peek()) {
      this.fresh.shift();
      this.freshBytes -= next.header.nextOffset - next.header.offset;
      if (next.header.end <= position) continue;
      this.lastRead = { segment: next.segment, header: next.header };
      return next.batch;
    }
    return position < this.end ? this.readFromDisk(position) : undefined;
  }

  /** Up to `count` of the newest records, oldest first. */
  tail(count: number): R[] {
    const located = this.segments
      .filter((_, i) => (this.segments[i + 1]?.first ?? Infinity) > this.end - count)
      .slice(-MAX_TAIL_SEGMENTS)
      .flatMap((segment) =>
        [...segment.headers()]
          .filter(({ end }) => end > this.end - count)
          .map((header) => ({ segment, header })),
      );
    return located.flatMap(({ segment, header }) => segment.read<R>(header)?.records ?? []).slice(-count);
  }

  /** The intact batches that end after `position`, oldest first. It leaves the reader's place alone. */
  *batchesFrom(position: number): Generator<Batch<R>> {
    for (const [i, segment] of this.segments.entries()) {
      if ((this.segments[i + 1]?.first ?? this.end) <= position) continue;
      for (const header of segment.headers()) {
        const batch = header.end > position ? segment.read<R>(header) : undefined;
        if (batch) yield batch;
      }
    }
  }

  /** Deletes the whole segments before `position`. */
  trim(position: number): void {
    // The last batches stay when they can, since a source compares redeliveries with them.
    if (this.bytes >= this.settings.maxBytes) this.rollIfDue();
    while ((this.nextStart ?? Infinity) <= position && !this.isOnlyTail())
      this.remove(this.segments.shift()!);
  }

  /** Deletes the records from `position` on, which must be where a batch starts. */
  truncate(position: number): void {
    if (position >= this.end) return;
    while (this.segments.length > 1 && this.segments.at(-1)!.first > position)
      this.remove(this.segments.pop()!);
    const segment = this.segments.at(-1)!;
    // By what stays, since a power cut may have torn what goes, in a segment that was not the last.
    const last = [...segment.headers()].findLast(
      (header) => header.end <= position && segment.isIntact(header),
    );
    const keptBytes = last?.nextOffset ?? 0;
    this.bytes -= segment.bytes - keptBytes;
    segment.truncate(keptBytes);
    this.unsynced.add(segment.name);
    this.end = Math.max(position, segment.first);
    this.fresh = new Queue();
    this.freshBytes = 0;
    this.lastRead = undefined;
  }

  /** Resolves when everything appended so far would survive a power cut. */
  sync(): Promise<void> {
    return this.syncs.run(async () => {
      const names = [...this.unsynced];
      if (names.length === 0) return;
      this.unsynced.clear();
      await this.folder.sync(names).catch((error: unknown) => {
        for (const name of names) this.unsynced.add(name);
        throw error;
      });
    });
  }

  async close(): Promise<void> {
    this.unsynced.add(LABEL_FILE);
    await this.sync().finally(() => this.folder.close());
  }

  private isOnlyTail(): boolean {
    return this.segments.length === 2 && this.bytes < this.settings.maxBytes / 2;
  }

  private readFromDisk(position: number): Batch<R> | undefined {
    const from = Math.max(
      0,
      this.segments.findLastIndex(({ first }) => first <= position),
    );
    for (const segment of this.segments.slice(from)) {
      const last = this.lastRead;
      const resumeAt = last?.segment === segment && last.header.first <= position ? last.header.offset : 0;
      for (const header of segment.headers(resumeAt)) {
        const batch = header.end > position ? segment.read<R>(header) : undefined;
        if (!batch) continue;
        this.lastRead = { segment, header };
        if (batch.first > Math.max(position, this.start)) this.warnOfDamage(position, batch.first);
        return batch;
      }
    }
    this.warnOfDamage(position, this.end);
    return { first: this.end, session: this.session, records: [] };
  }

  private warnOfDamage(from: number, to: number): void {
    this.settings.warn(`${to - from} records in ${this.folder.path} are damaged, and were skipped`);
  }

  private cutTornTail(): void {
    const segment = this.segments.at(-1)!;
    const last = [...segment.headers()].findLast((header) => segment.isIntact(header));
    const intactBytes = last?.nextOffset ?? 0;
    this.end = last?.end ?? segment.first;
    if (intactBytes === segment.bytes) return;
    this.settings.warn(
      `cut a torn tail of ${segment.bytes - intactBytes} bytes off ${this.folder.path}/${segment.name}`,
    );
    segment.truncate(intactBytes);
  }

  private rollIfDue(): void {
    if (this.segments.at(-1)!.bytes >= this.segmentBytes) this.addSegment();
  }

  private addSegment(): void {
    const segment = new Segment(this.folder, this.end);
    segment.truncate(0);
    this.segments.push(segment);
    this.unsynced.add(segment.name);
  }

  private remove(segment: Segment): void {
    this.folder.remove(segment.name);
    this.unsynced.delete(segment.name);
    this.bytes -= segment.bytes;
  }

  private saveLabel(): void {
    writeLabel(this.folder, this.label);
    this.unsynced.add(LABEL_FILE);
  }
}
