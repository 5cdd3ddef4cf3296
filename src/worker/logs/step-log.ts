import type { Meter } from '../../platform/metrics/meter.js';
import { Condition, type Deferred, deferred } from '../../platform/async.js';
import { type Cancel, type Clock, oncePerTurn } from '../../platform/clock.js';
import { encodingProblem } from '../../platform/codec.js';
import { messageOf } from '../../platform/errors.js';
import type { LogStatus } from '../../protocol/status.js';
import type { Log } from '../../log/log.js';
import type { Batch, Segment } from '../../log/segment.js';
import type { Tuple } from '../../runtime/tuple.js';
import type { Sending } from '../../api/context.js';
import type { LogLimits } from '../../api/graph.js';
import type { Offset } from '../../api/snapshot.js';
import { Spans } from './spans.js';

const DISK_RETRY_MS = 1_000;
/** The longest that a write waits for a sync. It is over the default `checkpointMs`, so a checkpoint's sync usually serves. */
const LAZY_SYNC_MS = 1_500;
/** One turn can bring megabytes of a broker's queue, which would overshoot the cap or never fit on the disk. */
const MAX_RECORDS_A_WRITE = 512;

/** A value and when its source logged it, and whatever else the kind of log keeps. */
export type LogRecord = [value: unknown, at: number, ...rest: unknown[]];

export interface LogHost {
  readonly clock: Clock;
  readonly meter: Meter;
  readonly limits: LogLimits;
  /** For a source, how long processed input is kept. */
  readonly keepMs?: number;
  /** If given, syncs are this far apart, and no acknowledgement waits for one. */
  readonly syncMs: number | undefined;
  warn(message: string): void;
  reject(value: unknown, reason: string, sending?: Sending): Promise<void>;
}

export interface LogReader {
  readonly position: number;
  work(): void;
  noteChange(): void;
}

/** The log of a source or a buffer, under its cap. It belongs to no epoch: readers come and go. */
export abstract class StepLog<R extends LogRecord = LogRecord> {
  reader: LogReader | undefined;
  /** Where the last reader ended, if that was at a final barrier. */
  finishedAt = 0;
  /** For a source, whether input can arrive. */
  connected = true;
  protected pending: R[] = [];
  /** For the pending records. */
  private written: Deferred<void> | undefined;
  private readonly writeSoon: () => void;
  private readonly space = new Condition();
  private cancelRetry: Cancel | undefined;
  private cancelSync: Cancel | undefined;
  /** Everything before it is checkpointed, or was counted as dropped. */
  private passed = 0;
  /** Deleted after they were read, and so lost only if a replay needs them. */
  private readonly unreplayable = new Spans();
  private hasSyncFailed = false;
  private closed = false;

  constructor(
    readonly log: Log<R>,
    protected readonly host: LogHost,
  ) {
    this.writeSoon = oncePerTurn(host.clock, () => this.cancelRetry ?? this.writePending());
    if (host.limits.whenFull === 'dropOldest') this.unreplayable.add(0, log.start);
    // The last process may have died before its sync was due.
    this.syncLater();
  }

  /** The position that a reader may not pass. */
  abstract get readable(): number;

  /** The watermark of a reader that has read all that it may. */
  abstract get watermark(): number;

  abstract tupleAt(batch: Batch<R>, position: number): Tuple;

  /** It waits only for space that reading can free: a buffer's newest records need a barrier to get past first. */
  get full(): boolean {
    const { log, host } = this;
    if (this.cancelRetry || this.hasSyncFailed) return true;
    if (host.limits.whenFull !== 'wait' || log.bytes < host.limits.maxBytes) return false;
    return (log.nextStart ?? Infinity) <= this.readable;
  }

  room(): Promise<void> {
    return this.space.until(() => !this.full);
  }

  /** Where a reader that goes back to a checkpoint starts. What it can no longer replay is counted. */
  resumeFrom(mark: Offset | undefined): number {
    const known = this.log.positionOf(mark);
    if (mark && known === undefined)
      this.host.warn(
        'its log is not the one that was last read, so this one is read from its start, and the rest of that one is not',
      );
    const position = known ?? 0;
    const lost = this.unreplayable.takeFrom(position);
    if (lost > 0) {
      this.host.meter.drop('log full before a replay', lost);
      this.host.warn(`${lost} records cannot be read again, since its log dropped them at its cap`);
    }
    return Math.max(position, this.log.start);
  }

  trim(mark: Offset): void {
    const position = this.log.positionOf(mark);
    if (position === undefined) return;
    this.passed = Math.max(this.passed, position);
    this.unreplayable.forgetBefore(position);
    this.log.trim(this.full ? position : Math.min(position, this.neededFrom), (segment) =>
      this.retire?.(segment),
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

  /** Resolves when all that has been written would survive a power cut. */
  async sync(): Promise<void> {
    this.cancelSync?.();
    this.cancelSync = undefined;
    try {
      await this.log.sync();
    } catch (error) {
      this.onSyncFailure(error);
      throw error;
    }
    if (!this.hasSyncFailed) return;
    this.hasSyncFailed = false;
    this.onSpaceChange();
  }

  async close(): Promise<void> {
    this.writePending();
    this.closed = true;
    this.cancelRetry?.();
    this.cancelSync?.();
    await this.log
      .close()
      .catch((error: unknown) => this.host.warn(`cannot write the end of its log (${messageOf(error)})`));
  }

  /** Records from here on outlast the checkpoints that pass them, unless their room is needed. */
  protected get neededFrom(): number {
    return Infinity;
  }

  /** Gets each segment that checkpoints have passed. What it leaves in place is deleted. */
  protected retire?(segment: Segment): void;

  /** After each attempt to write, it deletes what is kept only while there is room. Says whether there was any. */
  protected makeRoom?(hasFailed: boolean): boolean;

  /** Resolves when the record is written, which is before it is synced. Records of one turn share a write and a promise. */
  protected write(record: R): Promise<void> {
    this.pending.push(record);
    const { promise } = (this.written ??= deferred());
    if (this.pending.length >= MAX_RECORDS_A_WRITE && !this.cancelRetry) this.writePending();
    else this.writeSoon();
    return promise;
  }

  /** For a pending record that cannot be encoded. */
  protected abstract reject(record: R, problem: string): void;

  protected onSpaceChange(): void {
    // Only the second checkpoint after a record trims it, and a full log brings no new input to cause one.
    if (this.full) this.reader?.noteChange();
    else this.space.notify();
  }

  private get firstUnread(): number {
    return Math.min(this.log.end, Math.max(this.log.start, this.passed, this.reader?.position ?? 0));
  }

  private writePending(): void {
    const { log, host, written } = this;
    if (!written || this.closed) return;
    const [bytesBefore, wasStuck] = [log.bytes, !!this.cancelRetry];
    this.cancelRetry?.();
    this.cancelRetry = undefined;
    try {
      if (this.pending.length > 0) log.append(this.pending);
    } catch (error) {
      if (this.rejectUnencodable()) return this.writePending();
      if (this.makeRoom?.(true)) return this.writePending();
      this.warnOfDisk(error);
      this.cancelRetry = host.clock.after(DISK_RETRY_MS, () => this.writePending());
      return;
    }
    host.meter.bytesIn += log.bytes - bytesBefore;
    this.makeRoom?.(false);
    this.pending = [];
    this.written = undefined;
    written.resolve();
    this.syncLater();
    if (wasStuck || log.bytes >= host.limits.maxBytes) this.keepToCap();
    // After those who wait for the write, so that their sync runs while the reader works.
    void written.promise.then(() => this.closed || this.reader?.work());
  }

  private rejectUnencodable(): boolean {
    const { length } = this.pending;
    this.pending = this.pending.filter((record) => {
      const problem = encodingProblem(record);
      if (!problem) return true;
      this.reject(record, problem);
      return false;
    });
    return this.pending.length < length;
  }

  private keepToCap(): void {
    const { log, host } = this;
    const { maxBytes, whenFull } = host.limits;
    while (whenFull === 'dropOldest' && log.bytes > maxBytes && log.nextStart !== undefined) {
      const unread = log.nextStart - this.firstUnread;
      const read = [Math.max(log.start, this.passed), Math.min(log.nextStart, this.firstUnread)] as const;
      log.trim(log.nextStart);
      this.unreplayable.add(...read);
      if (unread <= 0) continue;
      host.meter.drop('log full', unread);
      host.warn(`its log is at its cap of ${maxBytes} bytes, so the oldest records are dropped`);
    }
    if (this.full)
      host.warn(`its log is at its cap of ${maxBytes} bytes, so it takes no input until there is room`);
    this.onSpaceChange();
  }

  protected syncLater(ms = this.host.syncMs ?? LAZY_SYNC_MS): void {
    if (this.closed) return;
    this.cancelSync ??= this.host.clock.after(ms, () => void this.sync().catch(() => {}));
  }

  private onSyncFailure(error: unknown): void {
    if (this.closed) return;
    this.hasSyncFailed = true;
    this.warnOfDisk(error);
    this.syncLater(DISK_RETRY_MS);
  }

  private warnOfDisk(error: unknown): void {
    this.host.warn(`cannot write its log (${messageOf(error)}), so it takes no input until it can`);
  }
}
