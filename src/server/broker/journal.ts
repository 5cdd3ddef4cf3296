import { type Cancel, oncePerTurn, systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { DiskFolder } from '../../log/folder.js';
import { Log } from '../../log/log.js';

/** The log makes its segments an eighth of this. It is no cap: the journal's owner sets that. */
const LOG_BYTES = 2 * 2 ** 20;
/** Results are stored here too, and a full source log cannot drain unless they are. So it may use half the disk's headroom. */
const RESTRAINT = 0.5;
const RETRY_MS = 250;
/** While publishes overlap, a sync waits this long for this many. A lone publisher that awaits each answer never waits. */
const GATHER = { ms: 5, records: 8 };

export interface JournalEvents {
  warn(message: string): void;
  /** The records are in the log, though not yet synced. */
  onWritten?(): void;
  /** Writing has begun to fail. The journal keeps its records and tries again. */
  onFailure(message: string): void;
}

/** A log with group commit: one write for each turn's records, and one sync for all that came during the last. */
export class Journal<R> {
  readonly log: Log<R>;
  /** Its last write or sync failed. */
  failing = false;
  private unwritten: R[] = [];
  private awaitingWrite: (() => void)[] = [];
  private awaitingSync: (() => void)[] = [];
  private syncing: Promise<void> | undefined;
  private cancelRetry: Cancel | undefined;
  private cancelGathering: Cancel | undefined;
  private isBusy = false;
  private closed = false;
  private readonly commitSoon = oncePerTurn(systemClock, () => this.cancelRetry ?? this.commit());

  constructor(
    path: string,
    private readonly events: JournalEvents,
  ) {
    const warn = (message: string): void => events.warn(message);
    const settings = { maxBytes: LOG_BYTES, session: randomName(systemRandom), warn };
    this.log = Log.open(new DiskFolder(path, RESTRAINT), settings);
  }

  /** The position that the next record gets. */
  get end(): number {
    return this.log.end + this.unwritten.length;
  }

  /** Without `onSynced`, the record causes no sync. */
  push(record: R, onSynced?: () => void): void {
    this.unwritten.push(record);
    if (onSynced) this.awaitingWrite.push(onSynced);
    this.commitSoon();
  }

  /** Resolves when all that was pushed is synced, and says whether the disk allowed that. */
  async flush(): Promise<boolean> {
    this.awaitingWrite.push(() => {});
    this.commit();
    this.sync();
    while (this.syncing) {
      await this.syncing;
      if (!this.failing) this.sync();
    }
    return !this.failing;
  }

  async close(): Promise<void> {
    await this.flush();
    this.stop();
    await this.log.close().catch((error: unknown) => this.events.warn(messageOf(error)));
  }

  /** Closes a journal that is about to be deleted, and lets go of whoever waits for it. */
  discard(): Promise<void> {
    this.stop();
    for (const proceed of [...this.awaitingSync.splice(0), ...this.awaitingWrite.splice(0)]) proceed();
    return this.log.close().catch(() => {});
  }

  private stop(): void {
    this.closed = true;
    this.cancelRetry?.();
    this.cancelGathering?.();
  }

  private commit(): void {
    if (this.closed) return;
    this.cancelRetry?.();
    this.cancelRetry = undefined;
    try {
      if (this.unwritten.length > 0) this.log.append(this.unwritten);
    } catch (error) {
      return this.fail(error);
    }
    this.unwritten = [];
    for (const onSynced of this.awaitingWrite.splice(0)) this.awaitingSync.push(onSynced);
    if (this.awaitingSync.length === 0) this.failing = false;
    this.events.onWritten?.();
    this.syncSoon();
  }

  private syncSoon(): void {
    const { length } = this.awaitingSync;
    if (this.syncing || this.closed || length === 0) return;
    if (!this.isBusy || length >= GATHER.records) this.sync();
    else this.cancelGathering ??= systemClock.after(GATHER.ms, () => this.sync());
  }

  private sync(): void {
    this.cancelGathering?.();
    this.cancelGathering = undefined;
    if (this.syncing || this.closed || this.awaitingSync.length === 0) return;
    const count = this.awaitingSync.length;
    this.syncing = this.log.sync().then(
      () => {
        this.syncing = undefined;
        if (!this.cancelRetry) this.failing = false;
        this.isBusy = this.awaitingSync.length > 1;
        for (const onSynced of this.awaitingSync.splice(0, count)) onSynced();
        this.syncSoon();
      },
      (error: unknown) => {
        this.syncing = undefined;
        this.fail(error);
      },
    );
  }

  private fail(error: unknown): void {
    if (this.closed) return;
    this.cancelRetry ??= systemClock.after(RETRY_MS, () => this.commit());
    if (this.failing) return;
    this.failing = true;
    this.events.onFailure(messageOf(error));
  }
}
