import { Serial } from '../platform/async.js';
import { FreshetError } from '../platform/errors.js';
import { Queue } from '../platform/queue.js';
import type { Offset } from '../api/snapshot.js';
import type { Folder } from './folder.js';
import { Identity } from './identity.js';
import { type Label, LABEL_FILE, readLabel, writeLabel } from './label.js';
import { type Batch, type BatchHeader, decodeBatch, Segment } from './segment.js';

const MAX_SEGMENT_BYTES = 4 * 2 ** 20;
/** The log is trimmed a segment at a time, so a small cap needs small segments. */
const LEAST_SEGMENTS = 8;
const MAX_FRESH_BYTES = 2 ** 20;
const MAX_TAIL_SEGMENTS = 16;

interface Located {
  segment: Segment;
  header: BatchHeader;
}

/** The last intact batch that ends by `position`. */
function lastOf(segment: Segment, position = Infinity): BatchHeader | undefined {
  let last: BatchHeader | undefined;
  for (const batch of segment.batches()) if (batch.end <= position) last = batch;
  return last;
}

export interface LogSettings {
  maxBytes: number;
  /** Eight random characters. */
  session: string;
  warn(message: string): void;
}

/**
 * Numbered records on disk, with one writer and one reader. A record that was synced keeps its position for good:
 * if it is damaged or its file is gone, it leaves a gap, by which the reader counts the loss.
 */
export class Log<R> {
  /** The position that the next record gets. */
  end = 0;
  bytes = 0;
  readonly session: string;
  private readonly label: Label;
  private readonly identity: Identity;
  private readonly segments: Segment[];
  private readonly segmentBytes: number;
  private endAtOpening: number;
  private readonly unsynced = new Set<string>();
  private readonly syncs = new Serial();
  /** How far the sync that is under way will have made the log durable. */
  private syncingTo = 0;
  private hasSyncFailed = false;
  private lostTo = 0;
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
    readonly folder: Folder,
    private readonly settings: LogSettings,
  ) {
    this.session = settings.session;
    this.segmentBytes = Math.min(MAX_SEGMENT_BYTES, settings.maxBytes / LEAST_SEGMENTS);
    const label = readLabel(folder);
    this.segments = Segment.findAll(folder);
    const isNew = !label && this.segments.length === 0;
    if (this.segments.length === 0) this.addSegment();
    this.recoverTail(label?.synced);
    this.bytes = this.segments.reduce((sum, { bytes }) => sum + bytes, 0);
    this.endAtOpening = this.end;

    const opening = { session: this.session, label, segments: [...this.segments], end: this.end };
    this.identity = new Identity(folder, opening, (message) => settings.warn(message));
    this.label = { released: 0, synced: 0, ...label, id: this.identity.id };
    if (!label) folder.truncate(LABEL_FILE, 0);
    if (label?.synced === undefined) this.saveLabel();
    if (!label && !isNew && this.end > 0)
      settings.warn(`${folder.path}/${LABEL_FILE} was missing or damaged, and has been rebuilt`);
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

  mark(position: number): Offset {
    return { logId: this.id, session: this.session, position };
  }

  /** The position that a mark stands for, or `undefined` if it was taken in another log. */
  positionOf(given: Offset | undefined): number | undefined {
    const mark = this.ownMark(given);
    if (!mark) return undefined;
    // If the disk lost a tail that it had confirmed, those positions now hold new records.
    return mark.session === this.session ? mark.position : Math.min(mark.position, this.endAtOpening);
  }

  /** A checkpoint's mark proves that the log reached it. If its label did not know, the rest becomes a gap now. */
  extendTo(given: Offset | undefined): void {
    const mark = this.ownMark(given);
    if (!mark || mark.position <= this.end || this.end !== this.endAtOpening) return;
    this.skipTo((this.endAtOpening = mark.position));
  }

  /** Notes that these positions are lost, and gives how many were not known to be, so that a replay counts none twice. */
  noteLoss(from: number, to: number): number {
    const count = Math.max(0, to - Math.max(from, this.lostTo));
    if (count > 0) this.lostTo = to;
    return count;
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
    const from = Math.max(this.end - count, this.segments.at(-MAX_TAIL_SEGMENTS)?.first ?? 0);
    return [...this.batchesFrom(from)].flatMap(({ records }) => records).slice(-count);
  }

  /** The intact batches that end after `position`, oldest first. It leaves the reader's place alone. */
  *batchesFrom(position: number): Generator<Batch<R>> {
    for (const [i, segment] of this.segments.entries()) {
      if ((this.segments[i + 1]?.first ?? this.end) <= position) continue;
      for (const stored of segment.batches()) if (stored.end > position) yield decodeBatch<R>(stored);
    }
  }

  /** Lets go of the whole segments before `position`. They are deleted, unless `keep` takes their files away. */
  trim(position: number, keep?: (segment: Segment) => void): void {
    // The last batches stay when they can, since a source compares redeliveries with them.
    if (this.bytes >= this.settings.maxBytes) this.rollIfDue();
    while ((this.nextStart ?? Infinity) <= position && !this.isOnlyTail()) {
      const segment = this.segments.shift()!;
      keep?.(segment);
      this.remove(segment);
    }
  }

  /** Deletes the records from `position` on, which must be where a batch starts. */
  truncate(position: number): void {
    if (position >= this.end) return;
    while (this.segments.length > 1 && this.segments.at(-1)!.first > position)
      this.remove(this.segments.pop()!);
    const segment = this.segments.at(-1)!;
    // By what stays, since a power cut may have torn what goes, in a segment that was not the last.
    const last = lastOf(segment, position);
    const keptBytes = last?.nextOffset ?? 0;
    this.bytes -= segment.bytes - keptBytes;
    segment.truncate(keptBytes);
    this.unsynced.add(segment.name);
    this.end = last?.end ?? segment.first;
    this.skipTo(position);
    this.syncingTo = Math.min(this.syncingTo, this.end);
    if (this.label.synced > this.end) {
      this.label.synced = this.end;
      this.saveLabel();
    }
    this.fresh = new Queue();
    this.freshBytes = 0;
    this.lastRead = undefined;
  }

  /** Resolves when everything appended so far would survive a power cut. */
  sync(): Promise<void> {
    return this.syncs.run(async () => {
      const names = [...this.unsynced];
      if (names.length === 0) return;
      if (this.hasSyncFailed) this.rewriteUnsynced();
      this.unsynced.clear();
      this.syncingTo = this.end;
      try {
        await this.folder.sync(names);
      } catch (error) {
        this.hasSyncFailed = true;
        for (const name of names) this.unsynced.add(name);
        throw error;
      }
      this.hasSyncFailed = false;
      if (this.syncingTo <= this.label.synced) return;
      // The label is not synced for this, which would double the wear on flash.
      this.label.synced = this.syncingTo;
      writeLabel(this.folder, this.label);
    });
  }

  async close(): Promise<void> {
    try {
      await this.sync();
      this.unsynced.add(LABEL_FILE);
      await this.sync();
    } finally {
      this.folder.close();
    }
  }

  private ownMark(given: Offset | undefined): Offset | undefined {
    return given && this.identity.ownMark([given, ...(given.earlier ?? [])]);
  }

  /** After a failed sync, Linux takes the pages for clean or drops them, and a second sync succeeds without them. */
  private rewriteUnsynced(): void {
    writeLabel(this.folder, this.label);
    for (const segment of this.segments) if (this.unsynced.has(segment.name)) segment.rewrite();
    let position = Math.max(this.label.synced, this.endAtOpening, this.start);
    for (const { first, records } of this.batchesFrom(position))
      if (first <= position) position = first + records.length;
    if (position < this.end)
      throw new FreshetError(
        `the disk has lost records of ${this.folder.path} before their sync: restart the node`,
      );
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
      const after = last?.segment === segment && last.header.end <= position ? last.header : undefined;
      for (const stored of segment.batches(after)) {
        if (stored.end <= position) continue;
        this.lastRead = { segment, header: stored };
        if (stored.first > Math.max(position, this.start)) this.warnOfDamage(position, stored.first);
        return decodeBatch(stored);
      }
    }
    this.warnOfDamage(position, this.end);
    return { first: this.end, session: this.session, records: [] };
  }

  private warnOfDamage(from: number, to: number): void {
    this.settings.warn(
      `${to - from} records in ${this.folder.path} are damaged or missing, and were skipped`,
    );
  }

  /** Finds the end. What is broken after `synced` is a write that a crash tore, and what is broken before it is lost. */
  private recoverTail(synced: number | undefined): void {
    const segment = this.segments.at(-1)!;
    const last = lastOf(segment);
    const intactBytes = last?.nextOffset ?? 0;
    this.end = last?.end ?? segment.first;
    const claimed = segment.claimedEnd(intactBytes, this.end);
    // With no label to tell, whatever has a header may have been synced.
    const end = synced ?? claimed;
    const cutBytes = segment.bytes - intactBytes;
    if (cutBytes > 0 && end <= this.end) {
      const content =
        claimed > this.end ? `, with ${claimed - this.end} records that were not known to be synced` : '';
      this.settings.warn(
        `cut a torn tail of ${cutBytes} bytes off ${this.folder.path}/${segment.name}${content}`,
      );
    }
    // The gap first, so that a crash here cannot hide it.
    this.skipTo(end);
    if (cutBytes > 0) segment.truncate(intactBytes);
  }

  /** Leaves a gap. Positions within a segment have none, so it starts another. */
  private skipTo(position: number): void {
    if (position <= this.end) return;
    this.end = position;
    this.addSegment();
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
