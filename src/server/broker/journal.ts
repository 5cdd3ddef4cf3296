import { systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { DiskFolder } from '../../log/folder.js';
import { GroupCommitLog } from '../../log/group-commit.js';
import { Log } from '../../log/log.js';

/** Makes segments of 256 KiB. It is not a cap: the journal's owner enforces that. */
const LOG_BYTES = 2 * 2 ** 20;
/** Journals also store results, and a full source log drains only if those can be stored. So they use half the headroom. */
const HEADROOM_FACTOR = 0.5;
const RETRY_MS = 250;
/** While publishes overlap, a sync waits this long for this many. A lone publisher that awaits each answer never waits. */
const LINGER = { ms: 5, records: 8 };

/** One of the broker's logs. It syncs as soon as a publisher waits for that. */
export abstract class Journal<R> extends GroupCommitLog<R> {
  /** Whether more than one publish was waiting when the last sync ended. */
  private publishesOverlap = false;

  constructor(
    path: string,
    protected readonly warn: (message: string) => void,
  ) {
    const settings = { maxBytes: LOG_BYTES, session: randomName(systemRandom), warn };
    super(Log.open(new DiskFolder(path, HEADROOM_FACTOR), settings), systemClock, RETRY_MS);
  }

  /** Resolves when everything appended is synced, to false if the disk did not allow that. */
  async flush(): Promise<boolean> {
    this.writePending();
    await this.sync().catch(() => {});
    return !this.failing;
  }

  async close(): Promise<void> {
    this.writePending();
    await this.closeLog().catch((error: unknown) => this.warn(messageOf(error)));
  }

  /** Closes a journal that is about to be deleted, and releases the publishes that wait for it. */
  discard(): Promise<void> {
    for (const onSynced of [...this.awaitingSync.splice(0), ...this.awaitingWrite.splice(0)]) onSynced();
    return this.closeLog().catch(() => {});
  }

  protected onWritten(): void {
    this.scheduleSync();
  }

  protected override onSynced(count: number): void {
    this.publishesOverlap = count + this.awaitingSync.length > 1;
    this.scheduleSync();
  }

  private scheduleSync(): void {
    const waiting = this.awaitingSync.length;
    if (waiting === 0 || this.isSyncing || this.hasSyncFailed) return;
    if (this.publishesOverlap && waiting < LINGER.records) this.syncAfter(LINGER.ms);
    else this.startSync();
  }
}
