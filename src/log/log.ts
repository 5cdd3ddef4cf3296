// An append-only log of numbered records, with one writer and one reader.
//
// Format: a folder of segment files, each a series of checksummed batches (segment.ts), and a small metadata file.
// A record's number is its position. An `Offset`, which checkpoints store, is a position with the log's id.
//
// Invariants:
// - `append` writes a whole batch or nothing. Its records can be read at once.
// - A record survives a power cut only once a `sync` that began after its `append` has resolved. Nothing may be
//   acknowledged before that. `GroupCommitLog` lets many records share one write and one sync.
// - A synced record keeps its position unless `truncate` deletes it. If the record is damaged or its segment is
//   missing, it leaves a gap in the positions, by which the reader counts the loss.
// - Opening cuts off a damaged tail that was never synced: that is a write torn by a crash, and is no loss.
// - `trim` deletes whole segments, oldest first.
import { Serial } from '../platform/async.js';
import { FreshetError } from '../platform/errors.js';
import { Queue } from '../platform/queue.js';
import type { Offset } from '../api/snapshot.js';
import type { Folder } from './folder.js';
import { LogId } from './log-id.js';
import { type LogMetadata, METADATA_FILE, readMetadata, writeMetadata } from './metadata.js';
import { type Batch, type BatchHeader, decodeBatch, Segment } from './segment.js';

const MAX_SEGMENT_BYTES = 4 * 2 ** 20;
/** The log is trimmed a segment at a time, so a small cap needs small segments. */
const MIN_SEGMENTS = 8;
/** The last two segments outlast checkpoints, so on a small disk each takes at most this share of the headroom. */
const MAX_HEADROOM_SHARE = 1 / 8;
const MAX_CACHED_BYTES = 2 ** 20;
const MAX_TAIL_SEGMENTS = 16;

interface BatchLocation {
  segment: Segment;
  header: BatchHeader;
}

/** The last intact batch that ends by `position`. */
function lastBatchOf(segment: Segment, position = Infinity): BatchHeader | undefined {
  let last: BatchHeader | undefined;
  for (const batch of segment.batches()) if (batch.end <= position) last = batch;
  return last;
}

interface LogSettings {
  /** Sets the size of a segment. The log's owner enforces the cap. */
  maxBytes: number;
  /** Identifies this opening of the log: eight random characters. */
  session: string;
  warn(message: string): void;
}

export class Log<R> {
  /** The position that the next record gets. */
  end = 0;
  bytes = 0;
  readonly session: string;
  private readonly metadata: LogMetadata;
  private readonly logId: LogId;
  private readonly segments: Segment[];
  private readonly segmentBytes: number;
  private endAtOpening: number;
  private readonly unsyncedFiles = new Set<string>();
  private readonly syncs = new Serial();
  /** The position up to which the sync in progress makes the log durable. */
  private syncTarget = 0;
  private hasSyncFailed = false;
  private lossCountedTo = 0;
  /** The batches just written, so that a reader that keeps up never reads the disk. */
  private cache = new Queue<BatchLocation & { batch: Batch<R> }>();
  private cachedBytes = 0;
  private lastRead: BatchLocation | undefined;

  /** Closes the folder on failure, so that its lock does not block another attempt. */
  static open<R>(folder: Folder, settings: LogSettings): Log<R> {
    try {
      return new Log(folder, settings);
    } catch (error) {
      folder.close();
      throw error;
    }
  }

  private constructor(
    readonly folder: Folder,
    private readonly settings: LogSettings,
  ) {
    this.session = settings.session;
    this.segmentBytes = Math.min(
      MAX_SEGMENT_BYTES,
      settings.maxBytes / MIN_SEGMENTS,
      MAX_HEADROOM_SHARE * (folder.headroom?.() ?? Infinity),
    );
    const metadata = readMetadata(folder);
    this.segments = Segment.findAll(folder);
    const isNew = !metadata && this.segments.length === 0;
    if (this.segments.length === 0) this.addSegment();
    this.recoverTail(metadata?.synced);
    this.bytes = this.segments.reduce((sum, { bytes }) => sum + bytes, 0);
    this.endAtOpening = this.end;

    const opening = { session: this.session, metadata, segments: [...this.segments], end: this.end };
    this.logId = new LogId(folder, opening, (message) => settings.warn(message));
    this.metadata = { released: 0, synced: 0, ...metadata, id: this.logId.value };
    if (!metadata) folder.truncate(METADATA_FILE, 0);
    if (metadata?.synced === undefined) this.saveMetadata();
    if (!metadata && !isNew && this.end > 0)
      settings.warn(`${folder.path}/${METADATA_FILE} was missing or damaged, and has been rebuilt`);
    // What the previous process wrote may not have been synced.
    for (const { name } of this.segments.slice(-2)) this.unsyncedFiles.add(name);
  }

  get id(): string {
    return this.metadata.id;
  }

  /** The first position that is still held. */
  get start(): number {
    return this.segments[0]!.first;
  }

  /** The first position of the second segment: `start` once the oldest segment is deleted. */
  get nextStart(): number | undefined {
    return this.segments[1]?.first;
  }

  /**
   * A position that the log stores for its owner. In a buffer it is the high-water mark, which the reader may not pass.
   * In a source's log or a broker's queue, the records before it will not be sent again.
   */
  get released(): number {
    return Math.min(this.metadata.released, this.end);
  }

  set released(position: number) {
    if (position === this.metadata.released) return;
    this.metadata.released = position;
    this.saveMetadata();
  }

  /** Sets `released` without adding to the next sync, to spare the disk. A power cut may restore an older value. */
  releaseLazily(position: number): void {
    if (position === this.metadata.released) return;
    this.metadata.released = position;
    writeMetadata(this.folder, this.metadata);
  }

  offsetAt(position: number): Offset {
    return { logId: this.id, session: this.session, position };
  }

  /** The position of a checkpoint's offset, or `undefined` if the offset was taken in another log. */
  positionOf(checkpointed: Offset | undefined): number | undefined {
    const offset = this.logId.ownOffset(checkpointed);
    if (!offset) return undefined;
    // If the disk lost a synced tail, the positions past `endAtOpening` now hold other records.
    return offset.session === this.session ? offset.position : Math.min(offset.position, this.endAtOpening);
  }

  /** A checkpoint's offset proves that the log once reached it. If the log now ends earlier, the rest becomes a gap. */
  extendTo(checkpointed: Offset | undefined): void {
    const offset = this.logId.ownOffset(checkpointed);
    if (!offset || offset.position <= this.end || this.end !== this.endAtOpening) return;
    this.skipTo((this.endAtOpening = offset.position));
  }

  /** Records that these positions are lost. Returns how many are newly lost, so that a recovery counts none twice. */
  recordLoss(from: number, to: number): number {
    const count = Math.max(0, to - Math.max(from, this.lossCountedTo));
    if (count > 0) this.lossCountedTo = to;
    return count;
  }

  /** Writes all of `records`, or throws and writes none. */
  append(records: R[]): void {
    this.rollIfDue();
    const segment = this.segments.at(-1)!;
    const batch = { first: this.end, session: this.session, records };
    const header = segment.append(batch);
    const size = header.endByte - header.startByte;
    this.end = header.end;
    this.bytes += size;
    this.unsyncedFiles.add(segment.name);
    if (this.cachedBytes > MAX_CACHED_BYTES) return;
    this.cache.push({ segment, header, batch });
    this.cachedBytes += size;
  }

  /** The first intact batch that ends after `position`. */
  read(position: number): Batch<R> | undefined {
    for (let next = this.cache.peek(); next && next.header.first <= position; next = this.cache.peek()) {
      this.cache.shift();
      this.cachedBytes -= next.header.endByte - next.header.startByte;
      if (next.header.end <= position) continue;
      this.lastRead = { segment: next.segment, header: next.header };
      return next.batch;
    }
    return position < this.end ? this.readFromDisk(position) : undefined;
  }

  /** Up to `count` of the newest records, oldest first. */
  tail(count: number): R[] {
    return [
      ...this.recordsFrom(Math.max(this.end - count, this.segments.at(-MAX_TAIL_SEGMENTS)?.first ?? 0)),
    ];
  }

  /** The intact records from `position` on. Unlike `read`, this reports no damage and leaves the cache alone. */
  *recordsFrom(position: number): Generator<R> {
    for (const { first, records } of this.batchesFrom(position))
      yield* records.slice(Math.max(0, position - first));
  }

  /** The intact batches that end after `position`, oldest first. */
  *batchesFrom(position: number): Generator<Batch<R>> {
    for (const [i, segment] of this.segments.entries()) {
      if ((this.segments[i + 1]?.first ?? this.end) <= position) continue;
      for (const stored of segment.batches()) if (stored.end > position) yield decodeBatch<R>(stored);
    }
  }

  /** Deletes the whole segments before `position`. `retain` sees each first, and may rename its file to keep it. */
  trim(position: number, retain?: (segment: Segment) => void): void {
    // Only a log at its cap gives up its active segment, because a source compares redeliveries with the newest
    // records.
    if (this.bytes >= this.settings.maxBytes) this.rollIfDue();
    while ((this.nextStart ?? Infinity) <= position && !this.holdsOnlyRecentRecords()) {
      const segment = this.segments.shift()!;
      retain?.(segment);
      this.remove(segment);
    }
  }

  /** Takes back a segment that was trimmed, from the file in which it was retained. */
  prepend(file: string, first: number): void {
    const segment = new Segment(this.folder, first);
    segment.bytes = this.folder.size(file);
    this.folder.rename(file, segment.name);
    this.segments.unshift(segment);
    this.bytes += segment.bytes;
    this.unsyncedFiles.add(segment.name);
  }

  /** Deletes the records from `position` on, which must be where a batch starts. */
  truncate(position: number): void {
    if (position >= this.end) return;
    while (this.segments.length > 1 && this.segments.at(-1)!.first > position)
      this.remove(this.segments.pop()!);
    const segment = this.segments.at(-1)!;
    // The cut is found from the last batch that stays, because a power cut may have torn the batches that go.
    const last = lastBatchOf(segment, position);
    const keptBytes = last?.endByte ?? 0;
    this.bytes -= segment.bytes - keptBytes;
    segment.truncate(keptBytes);
    this.unsyncedFiles.add(segment.name);
    this.end = last?.end ?? segment.first;
    this.skipTo(position);
    this.syncTarget = Math.min(this.syncTarget, this.end);
    if (this.metadata.synced > this.end) {
      this.metadata.synced = this.end;
      this.saveMetadata();
    }
    this.cache = new Queue();
    this.cachedBytes = 0;
    this.lastRead = undefined;
  }

  /** Resolves when everything appended so far would survive a power cut. */
  sync(): Promise<void> {
    return this.syncUpTo(Infinity);
  }

  /** As `sync`, for `released` and the records before `position`. If those records are synced, it spares their page. */
  syncUpTo(position: number): Promise<void> {
    return this.syncs.run(async () => {
      const needsRecords = position > this.metadata.synced || this.hasSyncFailed;
      const names = [...this.unsyncedFiles].filter(
        (name) => needsRecords || name !== this.segments.at(-1)!.name,
      );
      if (names.length === 0) return;
      if (this.hasSyncFailed) this.rewriteUnsynced();
      for (const name of names) this.unsyncedFiles.delete(name);
      this.syncTarget = needsRecords ? this.end : 0;
      try {
        await this.folder.sync(names);
      } catch (error) {
        this.hasSyncFailed = true;
        for (const name of names) this.unsyncedFiles.add(name);
        throw error;
      }
      this.hasSyncFailed = false;
      if (this.syncTarget <= this.metadata.synced) return;
      // The metadata file is written but not synced, since a second sync would double the wear on flash.
      this.metadata.synced = this.syncTarget;
      writeMetadata(this.folder, this.metadata);
    });
  }

  async close(): Promise<void> {
    try {
      await this.sync();
      this.unsyncedFiles.add(METADATA_FILE);
      await this.sync();
    } finally {
      this.folder.close();
    }
  }

  /**
   * After a failed sync, Linux marks the pages clean or drops them, so a second sync would succeed without writing
   * them. This writes the pages again, and throws if any record has been dropped.
   */
  private rewriteUnsynced(): void {
    writeMetadata(this.folder, this.metadata);
    for (const segment of this.segments) if (this.unsyncedFiles.has(segment.name)) segment.rewrite();
    let position = Math.max(this.metadata.synced, this.endAtOpening, this.start);
    for (const { first, records } of this.batchesFrom(position))
      if (first <= position) position = first + records.length;
    if (position < this.end)
      throw new FreshetError(
        `the disk has lost records of ${this.folder.path} before their sync: restart the node`,
      );
  }

  private holdsOnlyRecentRecords(): boolean {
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

  /** Finds the log's end. Damage after `synced` is a torn write, and is cut off. Earlier damage leaves a gap. */
  private recoverTail(synced: number | undefined): void {
    const segment = this.segments.at(-1)!;
    const last = lastBatchOf(segment);
    const intactBytes = last?.endByte ?? 0;
    this.end = last?.end ?? segment.first;
    const claimed = segment.claimedEnd(intactBytes, this.end);
    // Without metadata, any batch that has a header may have been synced.
    const end = synced ?? claimed;
    const cutBytes = segment.bytes - intactBytes;
    if (cutBytes > 0 && end <= this.end) {
      const content =
        claimed > this.end ? `, with ${claimed - this.end} records that were not known to be synced` : '';
      this.settings.warn(
        `cut a torn tail of ${cutBytes} bytes off ${this.folder.path}/${segment.name}${content}`,
      );
    }
    // The gap is made before the cut, so that a crash between the two cannot hide the loss.
    this.skipTo(end);
    if (cutBytes > 0) segment.truncate(intactBytes);
  }

  /** Leaves a gap before `position`. A segment's positions are contiguous, so this starts a new segment. */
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
    this.unsyncedFiles.add(segment.name);
  }

  private remove(segment: Segment): void {
    this.folder.remove(segment.name);
    this.unsyncedFiles.delete(segment.name);
    this.bytes -= segment.bytes;
  }

  private saveMetadata(): void {
    writeMetadata(this.folder, this.metadata);
    this.unsyncedFiles.add(METADATA_FILE);
  }
}
