import type { Batch, Segment } from '../../log/segment.js';
import { NO_PROGRESS, type Progress, Tuple } from '../../runtime/tuple.js';
import type { LogRange, Offset } from '../../api/snapshot.js';
import { StepLog } from './step-log.js';

export type BufferRecord = [
  value: unknown,
  at: number,
  key: string,
  log: string,
  position: number,
  branch: number,
  /** The writer's progress, if a later step depends on it. Arrival times are out of order after a merge. */
  watermark?: number,
  complete?: number,
];

const tupleOf = ([value, at, key, log, position, branch]: BufferRecord): Tuple =>
  new Tuple(value, key, { log, position, at }, branch);

/** Bounds the memory that a recovery takes. It is far more than one checkpoint releases. */
const MAX_DUPLICATES = 1_000_000;
/** A recovery is over once the writer reaches input that was logged this long after the recovery began. */
const RECOVERY_MS = 60_000;
const SKIPPED = Promise.resolve();

/** A writer's recovery from a checkpoint that is older than the high-water mark. */
interface Recovery {
  from: number;
  until: number;
  /** The ids of the released records that the writer has yet to produce again. */
  ids: Set<string>;
}

/**
 * The log between two regions. A record is released to the reader only once a checkpoint of the writer's region covers
 * it, and a recovery truncates the rest. So the reader never sees a record twice. If that checkpoint is later lost, its
 * records cannot be truncated, so the duplicates that the writer produces are skipped by id.
 */
export class BufferLog extends StepLog<BufferRecord> {
  writer: { reject(tuple: Tuple, reason: string): void } | undefined;
  /** The progress of the writer's input. */
  writerProgress = NO_PROGRESS;
  private sealedProgress = NO_PROGRESS;
  private releasedProgress = NO_PROGRESS;
  private previousHighWaterMark = 0;
  private recovery: Recovery | undefined;

  get highWaterMark(): number {
    return this.log.released;
  }

  get progress(): Progress {
    const holdsNothingBack = this.highWaterMark === this.log.end && this.pending.length === 0;
    return holdsNothingBack ? this.writerProgress : this.releasedProgress;
  }

  progressBefore([, at, , , , , watermark = at, complete = watermark]: BufferRecord): Progress {
    return { watermark, complete };
  }

  add(tuple: Tuple, withProgress = false): Promise<void> {
    if (this.isDuplicate(tuple)) return SKIPPED;
    const { value, key, origin, branch } = tuple;
    const record: BufferRecord = [value, origin.at, key, origin.log, origin.position, branch];
    if (withProgress) record.push(this.writerProgress.watermark, this.writerProgress.complete);
    return this.write(record);
  }

  /** Syncs the log, and returns its end for a checkpoint. No record may be pending. */
  async seal(): Promise<Offset> {
    const offset = this.log.offsetAt(this.log.end);
    // `replayingFrom` is the name in stored checkpoints.
    if (this.recovery) offset.replayingFrom = this.recovery.from;
    this.sealedProgress = this.writerProgress;
    await this.sync();
    return offset;
  }

  /** `seal` has synced the released records, and the later ones can wait for the next. */
  override syncRead(): Promise<void> {
    return this.failing ? this.sync() : this.log.syncUpTo(this.highWaterMark).catch(() => this.sync());
  }

  /** Raises the high-water mark to the offset of a completed checkpoint. */
  release(offset: Offset | undefined): void {
    const position = this.log.positionOf(offset) ?? 0;
    if (position > this.log.released) {
      this.previousHighWaterMark = this.log.released;
      this.log.released = position;
    }
    this.releasedProgress = this.sealedProgress;
    this.onSpaceChange();
    this.reader?.onAppend();
  }

  /** Truncates the log to a checkpoint, for a writer that is about to produce the later records again. */
  rewind(offset: Offset | undefined): void {
    this.writerProgress = this.sealedProgress = this.releasedProgress;
    this.log.extendTo(offset);
    this.release(offset);
    this.pending = [];
    this.log.truncate(this.highWaterMark);
    this.recovery = this.recoveryFrom(offset);
    this.onSpaceChange();
  }

  override trim(offset: Offset, keep: readonly LogRange[] = []): void {
    super.trim(offset, keep);
    const { history, log } = this;
    const isNeeded = keep.some(({ logId }) => logId === log.id);
    if (history.bytes > 0) history.fit(isNeeded ? history.bytes - (log.folder.shortfall?.() ?? 0) : 0);
  }

  tupleAt({ records, first }: Batch<BufferRecord>, position: number): Tuple {
    return tupleOf(records[position - first]!);
  }

  protected retain(segment: Segment, keep: readonly LogRange[]): void {
    const { log, host } = this;
    if (keep.some(({ logId, from, to }) => logId === log.id && from < log.start && segment.first < to))
      this.history.add(segment, host.clock.now());
  }

  /** What savepoints need shares the log's cap, and the log comes first. */
  protected override onWritten(bytes: number): void {
    this.history.fit(this.host.limits.maxBytes - this.log.bytes);
    super.onWritten(bytes);
  }

  protected reject(record: BufferRecord, problem: string): void {
    this.writer?.reject(tupleOf(record), problem);
  }

  /** The records of the last release stay while there is room, in case their checkpoint is lost. */
  protected override get retainFrom(): number {
    return this.previousHighWaterMark;
  }

  private recoveryFrom(offset: Offset | undefined): Recovery | undefined {
    const { log, highWaterMark, host } = this;
    const position = log.positionOf(offset) ?? 0;
    const from = Math.min(
      highWaterMark,
      Math.max(
        Math.min(position, offset?.replayingFrom ?? position),
        log.start,
        highWaterMark - MAX_DUPLICATES,
      ),
    );
    if (from > position)
      host.warn(
        `the steps before it go back past ${from - position} records that it has let go, which those after it may get again`,
      );
    if (from === highWaterMark) return undefined;

    const ids = new Set<string>();
    for (const record of log.recordsFrom(from)) ids.add(tupleOf(record).id);
    return { from, until: host.clock.now() + RECOVERY_MS, ids };
  }

  private isDuplicate(tuple: Tuple): boolean {
    const { recovery } = this;
    if (!recovery) return false;
    const isDuplicate = recovery.ids.delete(tuple.id);
    if (recovery.ids.size === 0 || tuple.origin.at > recovery.until) this.recovery = undefined;
    return isDuplicate;
  }
}
