// What a source has accepted. Invariants:
// - A record can be read as soon as it is written, but is acknowledged only once it is synced.
// - One sync covers every record that was written before it began.
// - `log.released` is how far the sender is known to have its acknowledgements. It may send later records again.
import { type Deferred, deferred } from '../../platform/async.js';
import type { Log } from '../../log/log.js';
import type { Batch, Segment } from '../../log/segment.js';
import { nextArrival } from '../../runtime/arrival.js';
import { Tuple } from '../../runtime/tuple.js';
import type { LoggedValue } from '../../api/context.js';
import { NO_KEY } from '../../api/keys.js';
import type { Offset } from '../../api/snapshot.js';
import { Retention } from './retention.js';
import { type LogHost, StepLog } from './step-log.js';

const RECENT_VALUES = 1_024;
/** As many as MQTT can have in flight. */
const MAX_UNCONFIRMED = 65_535;

export type SourceRecord = [value: unknown, at: number, receipt: unknown];

const loggedValueOf = ([value, , receipt]: SourceRecord): LoggedValue<unknown> => ({ value, receipt });

export class SourceLog extends StepLog<SourceRecord> {
  override connected = false;
  /** Ways in which input may have been lost before it arrived. */
  readonly lossWarnings = new Set<string>();
  private latest = { written: Promise.resolve(), safe: Promise.resolve() };
  /** For the writes that no sync has covered yet. */
  private nextSync: Deferred<void> | undefined;
  private lastArrival = -Infinity;
  /** The dead letter of the last value that could not be encoded, until it is stored. Letters are stored in order. */
  private letter: Promise<void> | undefined;
  private isSyncWanted = false;
  private isSyncing = false;
  private tracksConfirmations = false;
  private readonly retention: Retention;

  constructor(log: Log<SourceRecord>, host: LogHost) {
    super(log, host);
    this.retention = new Retention(log, host);
  }

  get readable(): number {
    return this.log.end;
  }

  get watermark(): number {
    return this.pending[0]?.[1] ?? this.host.clock.now();
  }

  /** The position that the next value gets. */
  get position(): number {
    return this.log.end + this.pending.length;
  }

  /** Resolves when the value may be acknowledged. It asks for no sync: `flush` does. */
  accept(value: unknown, receipt?: unknown): Promise<void> {
    this.host.meter.received++;
    this.lastArrival = nextArrival(this.host.clock.now(), this.lastArrival);
    const written = this.write([value, this.lastArrival, receipt]);
    if (written !== this.latest.written) {
      const synced = this.host.syncMs === undefined ? written.then(() => this.synced()) : written;
      this.latest = { written, safe: synced.then(() => this.letter) };
    }
    return this.latest.safe;
  }

  /** Syncs without delay, and resolves when everything in the log may be acknowledged. */
  async flush(): Promise<void> {
    await this.latest.written;
    if (this.host.syncMs !== undefined) return;
    const synced = this.synced();
    this.isSyncWanted = true;
    if (!this.isSyncing) void this.syncWhileWanted();
    await synced;
  }

  override async sync(): Promise<void> {
    const covered = this.nextSync;
    this.nextSync = undefined;
    try {
      await super.sync();
      covered?.resolve();
    } catch (error) {
      void this.synced().then(covered?.resolve);
      throw error;
    }
  }

  recent(): LoggedValue<unknown>[] {
    return [...this.log.tail(RECENT_VALUES), ...this.pending].slice(-RECENT_VALUES).map(loggedValueOf);
  }

  *unconfirmed(): Iterable<LoggedValue<unknown>> {
    this.tracksConfirmations = true;
    const from = this.neededFrom;
    for (const { first, records } of this.log.batchesFrom(from)) {
      yield* records.slice(Math.max(0, from - first)).map(loggedValueOf);
    }
    yield* this.pending.map(loggedValueOf);
  }

  confirm(position: number): void {
    this.tracksConfirmations = true;
    this.log.releaseLazily(Math.max(this.log.released, Math.min(position, this.log.end)));
  }

  override status(): ReturnType<StepLog['status']> {
    return { ...super.status(), keptBytes: this.retention.bytes, lossWarnings: [...this.lossWarnings] };
  }

  override trim(mark: Offset): void {
    super.trim(mark);
    this.retention.onCheckpoint();
  }

  override close(): Promise<void> {
    this.retention.close();
    return super.close();
  }

  tupleAt({ records, first, session }: Batch<SourceRecord>, position: number): Tuple {
    const [value, at] = records[position - first]!;
    return new Tuple(value, NO_KEY, { log: session, position, at }, 0);
  }

  /** Redeliveries are compared with the unconfirmed records, so those stay. */
  protected override get neededFrom(): number {
    return this.tracksConfirmations ? Math.max(this.log.released, this.log.end - MAX_UNCONFIRMED) : Infinity;
  }

  protected override retire(segment: Segment): void {
    this.retention.keep(segment);
  }

  protected override makeRoom(hasFailed: boolean): boolean {
    return this.retention.makeRoom(hasFailed);
  }

  protected reject([value]: SourceRecord, problem: string): void {
    this.host.meter.failed++;
    const letter = (this.letter = this.host.reject(value, problem));
    void letter.then(() => this.letter === letter && (this.letter = undefined));
  }

  private synced(): Promise<void> {
    this.syncLater();
    return (this.nextSync ??= deferred()).promise;
  }

  private async syncWhileWanted(): Promise<void> {
    this.isSyncing = true;
    while (this.isSyncWanted) {
      this.isSyncWanted = false;
      // A failure is reported, and tried again, by `StepLog`.
      await this.sync().catch(() => {});
    }
    this.isSyncing = false;
  }
}
