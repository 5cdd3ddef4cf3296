import type { Meter } from '../../platform/metrics/meter.js';
import { Condition, type Deferred, deferred } from '../../platform/async.js';
import type { Clock } from '../../platform/clock.js';
import { encodingProblem } from '../../platform/codec.js';
import { messageOf } from '../../platform/errors.js';
import type { LogStatus } from '../../protocol/status.js';
import { GroupCommitLog } from '../../log/group-commit.js';
import { History } from '../../log/history.js';
import type { Log } from '../../log/log.js';
import type { Batch, Segment } from '../../log/segment.js';
import type { Progress, Tuple } from '../../runtime/tuple.js';
import type { Sending } from '../../api/context.js';
import { CHECKPOINT_MS, type LogLimits } from '../../api/graph.js';
import type { LogRange, Offset } from '../../api/snapshot.js';

const DISK_RETRY_MS = 1_000;
/** The longest wait for a sync. It exceeds the time between checkpoints, so that a checkpoint usually syncs first. */
const LAZY_SYNC_MS = CHECKPOINT_MS.standalone + 500;

/** A value and the time at which its source logged it, followed by the fields of a source's or a buffer's record. */
export type LogRecord = [value: unknown, at: number, ...rest: unknown[]];

/** Positions from `from` up to, but not including, `to`. */
type Range = [from: number, to: number];

const clip = (ranges: readonly Range[], start: number, end: number): Range[] =>
  ranges
    .map(([from, to]): Range => [Math.max(from, start), Math.min(to, end)])
    .filter(([from, to]) => from < to);

export interface LogHost {
  readonly clock: Clock;
  readonly meter: Meter;
  readonly limits: LogLimits;
  /** For a source, how long processed input is kept. */
  readonly keepMs?: number;
  /** If set, syncs are this far apart, and acknowledgements do not wait for them. */
  readonly syncMs: number | undefined;
  warn(message: string): void;
  reject(value: unknown, reason: string, sending?: Sending): Promise<void>;
}

export interface LogReader {
  readonly position: number;
  onAppend(): void;
  noteChange(): void;
}

/** The log of a source or a buffer, kept within its cap. Each epoch attaches a new reader to it. */
export abstract class StepLog<R extends LogRecord = LogRecord> extends GroupCommitLog<R> {
  reader: LogReader | undefined;
  /** The position at which the last reader stopped, if it stopped at a final barrier. */
  finishedAt = 0;
  /** For a source, whether input can arrive. */
  connected = true;
  protected readonly history = new History(this.log.folder);
  /** Resolves when the pending records are written. */
  private written: Deferred<void> | undefined;
  private readonly space = new Condition();
  /** The position of the last checkpoint that trimmed the log. */
  private checkpointed = 0;
  /** Records that were read, and then dropped at the cap. They are lost only if a recovery needs them. */
  private droppedAfterReading: Range[] = [];

  constructor(
    log: Log<R>,
    protected readonly host: LogHost,
  ) {
    super(log, host.clock, DISK_RETRY_MS);
    if (host.limits.whenFull === 'dropOldest') this.droppedAfterReading.push([0, log.start]);
    // The previous process may have died before its sync was due.
    this.syncLazily();
  }

  /** The high-water mark: the position that a reader may not pass. */
  abstract get highWaterMark(): number;

  /** The progress of a reader that has reached the high-water mark. */
  abstract get progress(): Progress;

  /** The progress of a reader that has this record next. */
  abstract progressBefore(record: R): Progress;

  abstract tupleAt(batch: Batch<R>, position: number): Tuple;

  /**
   * Whether the writer must wait. A log at its cap is full only if reading can free a segment. Otherwise a buffer would
   * block the barrier that releases its newest records.
   */
  get full(): boolean {
    const { log, host } = this;
    if (this.failing) return true;
    if (host.limits.whenFull !== 'wait' || log.bytes < host.limits.maxBytes) return false;
    return (log.nextStart ?? Infinity) <= this.highWaterMark;
  }

  /** Resolves when all that a reader can have read would survive a power cut. */
  syncRead(): Promise<void> {
    return this.sync();
  }

  room(): Promise<void> {
    return this.space.until(() => !this.full);
  }

  /** Where a reader starts when it recovers to a checkpoint. Counts the dropped records that it needed. */
  resumeFrom(offset: Offset | undefined): number {
    const known = this.log.positionOf(offset);
    if (offset && known === undefined)
      this.host.warn(
        'its log is not the one that was last read, so this one is read from its start, and the rest of that one is not',
      );
    const position = known ?? 0;
    if (known !== undefined && known < this.log.start) this.history.restoreFrom(known, this.log);
    // After the restore of a savepoint, earlier checkpoints no longer cover what follows.
    this.checkpointed = Math.min(this.checkpointed, position);
    this.droppedAfterReading = clip(this.droppedAfterReading, 0, this.log.start);
    const lost = clip(this.droppedAfterReading, position, Infinity).reduce(
      (sum, [from, to]) => sum + to - from,
      0,
    );
    this.droppedAfterReading = clip(this.droppedAfterReading, 0, position);
    if (lost > 0) {
      this.host.meter.drop('log full before a replay', lost);
      this.host.warn(`${lost} records cannot be read again, since its log dropped them at its cap`);
    }
    return Math.max(position, this.log.start);
  }

  /** `keep` has the records that savepoints need, in any log. */
  trim(offset: Offset, keep: readonly LogRange[] = []): void {
    const position = this.log.positionOf(offset);
    if (position === undefined) return;
    this.checkpointed = Math.max(this.checkpointed, position);
    this.droppedAfterReading = clip(this.droppedAfterReading, position, Infinity);
    this.log.trim(this.full ? position : Math.min(position, this.retainFrom), (segment) =>
      this.retain(segment, keep),
    );
    this.onSpaceChange();
  }

  status(): Omit<LogStatus, 'id' | 'node'> {
    const { log, full, connected } = this;
    const backlog = Math.max(0, log.end - Math.max(this.firstUnread, this.finishedAt));
    return {
      ...this.host.limits,
      bytes: log.bytes,
      backlog,
      full,
      connected,
      keptBytes: 0,
      lossWarnings: [],
    };
  }

  async close(): Promise<void> {
    this.writePending();
    await this.closeLog().catch((error: unknown) =>
      this.host.warn(`cannot write the end of its log (${messageOf(error)})`),
    );
  }

  /** Records from this position on are not trimmed by a checkpoint, unless the log is full. */
  protected get retainFrom(): number {
    return Infinity;
  }

  /** Called with each trimmed segment. The segment is deleted unless this renames its file. */
  protected abstract retain(segment: Segment, keep: readonly LogRange[]): void;

  /** Resolves when the record is written, which is before it is synced. The records of one batch share the promise. */
  protected write(record: R, payloadBytes = 0): Promise<void> {
    this.append(record, payloadBytes);
    const { promise } = (this.written ??= deferred());
    // Writing now lets the caller see a full disk before it adds another record to the batch.
    this.writeFullBatch();
    return promise;
  }

  /** Makes a dead letter of a pending record that cannot be encoded. */
  protected abstract reject(record: R, problem: string): void;

  protected onWritten(bytes: number): void {
    const { log, host, written } = this;
    if (!written) return;
    this.written = undefined;
    host.meter.bytesIn += bytes;
    written.resolve();
    this.syncLazily();
    if (log.bytes >= host.limits.maxBytes) this.enforceCap();
    // The reader runs after those who wait for the write, and never inside a call of `write`.
    void written.promise.then(() => this.closed || this.reader?.onAppend());
  }

  /** Rejects the pending records that cannot be encoded. */
  protected override repairWrite(): boolean {
    const { length } = this.pending;
    this.pending = this.pending.filter((record) => {
      const problem = encodingProblem(record);
      if (problem) this.reject(record, problem);
      return !problem;
    });
    return this.pending.length < length;
  }

  protected onFailure(error: unknown): void {
    this.host.warn(`cannot write its log (${messageOf(error)}), so it takes no input until it can`);
  }

  protected override onRecovered(): void {
    this.onSpaceChange();
  }

  protected syncLazily(): void {
    this.syncAfter(this.host.syncMs ?? LAZY_SYNC_MS);
  }

  protected onSpaceChange(): void {
    // Trimming takes two checkpoints, and a full log brings no input that would trigger them.
    if (this.full) this.reader?.noteChange();
    else this.space.notify();
  }

  private get firstUnread(): number {
    return Math.min(this.log.end, Math.max(this.log.start, this.checkpointed, this.reader?.position ?? 0));
  }

  private enforceCap(): void {
    const { log, host } = this;
    const { maxBytes, whenFull } = host.limits;
    while (whenFull === 'dropOldest' && log.bytes > maxBytes && log.nextStart !== undefined) {
      const unread = log.nextStart - this.firstUnread;
      const from = Math.max(log.start, this.checkpointed);
      const to = Math.min(log.nextStart, this.firstUnread);
      log.trim(log.nextStart);
      const last = this.droppedAfterReading.at(-1);
      if (from < to && last?.[1] === from) last[1] = to;
      else if (from < to) this.droppedAfterReading.push([from, to]);
      if (unread <= 0) continue;
      host.meter.drop('log full', unread);
      host.warn(`its log is at its cap of ${maxBytes} bytes, so the oldest records are dropped`);
    }
    if (this.full)
      host.warn(`its log is at its cap of ${maxBytes} bytes, so it takes no input until there is room`);
    this.onSpaceChange();
  }
}
