// Group commit, for every log that acknowledges what it is given:
// - The records of one turn of the event loop share a write. So do those of several turns, while input is fast.
// - One sync runs at a time, and the next sync covers everything that was written meanwhile.
// - A write or a sync that fails is tried again until it succeeds. No record is dropped or acknowledged meanwhile.
// A subclass decides how soon to sync.
import { Serial } from '../platform/async.js';
import type { Cancel, Clock } from '../platform/clock.js';
import type { Log } from './log.js';
import { WritePacer } from './write-pacer.js';

/**
 * A batch takes no more records once it reaches either limit. One turn can bring megabytes, and a batch is written
 * whole or not at all, so a larger batch would overshoot a cap, or never fit on a nearly full disk.
 */
const MAX_BATCH = { records: 512, payloadBytes: 2 ** 18 };

export abstract class GroupCommitLog<R> {
  /** Appended, but not yet written. */
  protected pending: R[] = [];
  private pendingPayloadBytes = 0;
  protected closed = false;
  /** The `onSynced` callbacks of pending records. */
  protected readonly awaitingWrite: (() => void)[] = [];
  /** The `onSynced` callbacks of written records, oldest first. */
  protected readonly awaitingSync: (() => void)[] = [];
  private readonly syncs = new Serial();
  /** The sync that has been asked for and has not begun. */
  private nextSync: Promise<void> | undefined;
  protected isSyncing = false;
  protected hasSyncFailed = false;
  private cancelWriteRetry: Cancel | undefined;
  private cancelSyncTimer: Cancel | undefined;
  private readonly pacer: WritePacer;

  constructor(
    readonly log: Log<R>,
    private readonly clock: Clock,
    private readonly retryMs: number,
  ) {
    this.pacer = new WritePacer(clock, () => this.cancelWriteRetry ?? this.writePending());
  }

  /** The position that the next record gets. */
  get position(): number {
    return this.log.end + this.pending.length;
  }

  /** Whether the last write or the last sync failed. */
  get failing(): boolean {
    return this.cancelWriteRetry !== undefined || this.hasSyncFailed;
  }

  /** Resolves when all that has been written would survive a power cut. A failure is also reported and retried. */
  sync(): Promise<void> {
    return (this.nextSync ??= this.syncs.run(() => this.runSync()));
  }

  /** A batch of `bytes` has been written. It may have been empty. */
  protected abstract onWritten(bytes: number): void;

  /** A sync has succeeded, and has run `count` callbacks. */
  protected onSynced?(count: number): void;

  /** A write or a sync has failed, and will be tried again. `wasFailing` is false for the first failure in a row. */
  protected abstract onFailure(error: unknown, wasFailing: boolean): void;

  /** A write or a sync that had failed has now succeeded. */
  protected onRecovered?(): void;

  /** Tries to remove the cause of a failed write. Returns whether the write is worth repeating at once. */
  protected repairWrite?(): boolean;

  /** Adds a record to the next batch. `onSynced` is called once the record would survive a power cut. */
  append(record: R, payloadBytes: number, onSynced?: () => void): void {
    this.writeFullBatch();
    this.pending.push(record);
    this.pendingPayloadBytes += payloadBytes;
    if (onSynced) this.awaitingWrite.push(onSynced);
    this.pacer.onRecord();
  }

  protected writeFullBatch(): void {
    const isFull =
      this.pending.length >= MAX_BATCH.records || this.pendingPayloadBytes >= MAX_BATCH.payloadBytes;
    if (isFull && !this.cancelWriteRetry) this.writePending();
  }

  protected writePending(): void {
    if (this.closed) return;
    const { log, failing: wasFailing } = this;
    const bytesBefore = log.bytes;
    this.cancelWriteRetry?.();
    this.cancelWriteRetry = undefined;
    while (this.pending.length > 0) {
      try {
        log.append(this.pending);
        this.pending = [];
      } catch (error) {
        if (this.repairWrite?.()) continue;
        this.cancelWriteRetry = this.clock.after(this.retryMs, () => this.writePending());
        return this.onFailure(error, wasFailing);
      }
    }
    this.pendingPayloadBytes = 0;
    for (const onSynced of this.awaitingWrite) this.awaitingSync.push(onSynced);
    this.awaitingWrite.length = 0;
    this.onWritten(log.bytes - bytesBefore);
    if (wasFailing && !this.failing) this.onRecovered?.();
  }

  /** Syncs after `ms`, unless a sync is already timed or begins before then. */
  protected syncAfter(ms: number): void {
    if (!this.closed) this.cancelSyncTimer ??= this.clock.after(ms, () => this.startSync());
  }

  protected startSync(): void {
    this.sync().catch(() => {});
  }

  /** Stops writing and retrying, and closes the log. */
  protected async closeLog(): Promise<void> {
    this.closed = true;
    this.cancelWriteRetry?.();
    this.cancelSyncTimer?.();
    await this.syncs.run(() => this.log.close());
  }

  private async runSync(): Promise<void> {
    this.nextSync = undefined;
    this.cancelSyncTimer?.();
    this.cancelSyncTimer = undefined;
    const count = this.awaitingSync.length;
    try {
      this.isSyncing = true;
      await this.log.sync();
    } catch (error) {
      if (this.closed) throw error;
      const wasFailing = this.failing;
      this.hasSyncFailed = true;
      this.syncAfter(this.retryMs);
      this.onFailure(error, wasFailing);
      throw error;
    } finally {
      this.isSyncing = false;
    }
    const wasFailing = this.failing;
    this.hasSyncFailed = false;
    for (const onSynced of this.awaitingSync.splice(0, count)) onSynced();
    this.onSynced?.(count);
    if (wasFailing && !this.failing) this.onRecovered?.();
  }
}
