// A source's write-ahead log. Each record is a value, its arrival time, and the source's receipt for it (for MQTT, the
// packet id). Invariants:
// - A record can be read as soon as it is written, but is acknowledged to its sender only once it is synced, unless
//   the topology sets `syncMs`. A checkpoint syncs the log, so it never covers a record that a power cut could lose.
// - The sender has received the acknowledgements up to `log.released`, and may send any later record again. Those
//   unconfirmed records outlast checkpoints, so that the source can recognise a redelivery.
// - `isBehind` marks a record that was logged while the source had a backlog or was disconnected. It may be much older
//   than its arrival time.
// - Trimmed segments pass to `Retention`, which uses only the room that the log does not need.
import type { Log } from '../../log/log.js';
import type { Batch, Segment } from '../../log/segment.js';
import { nextArrival } from '../../runtime/arrival.js';
import { type Progress, sourceProgress, Tuple } from '../../runtime/tuple.js';
import type { LoggedValue } from '../../api/context.js';
import { NO_KEY } from '../../api/keys.js';
import type { Offset } from '../../api/snapshot.js';
import { Retention } from './retention.js';
import { type LogHost, StepLog } from './step-log.js';

const RECENT_VALUES = 1_024;
const MAX_SHOWN_PROBLEMS = 20;
/** The most messages that MQTT can have in flight. */
const MAX_UNCONFIRMED = 65_535;

type SourceRecord = [value: unknown, at: number, receipt: unknown, isBehind?: true];

const loggedValueOf = ([value, , receipt]: SourceRecord): LoggedValue<unknown> => ({ value, receipt });

/** The size of a broker's message. Other values count as 0, since measuring them would cost too much. */
function payloadBytesOf(value: unknown): number {
  const payload = (value as { payload?: unknown } | null | undefined)?.payload;
  return payload instanceof Uint8Array ? payload.length : 0;
}

export class SourceLog extends StepLog<SourceRecord> {
  override connected = false;
  /** Why the source is not connected. */
  cause: string | undefined;
  /** The parts of its input that the source cannot read. */
  problems: readonly string[] = [];
  /** The sender has older input still to deliver. */
  hasBacklog = false;
  /** Warnings that input may have been lost before it reached the source. */
  readonly lossWarnings = new Set<string>();
  /** For the newest batch: when it is written, and when it may be acknowledged. */
  private latest = { written: Promise.resolve(), durable: Promise.resolve() };
  private lastArrival = -Infinity;
  /** Resolves when the dead letter of the last unencodable value is stored. Dead letters are stored in order. */
  private deadLetter: Promise<void> | undefined;
  private tracksConfirmations = false;
  private readonly retention: Retention;

  constructor(log: Log<SourceRecord>, host: LogHost) {
    super(log, host);
    this.retention = new Retention(log, this.history, host);
  }

  get highWaterMark(): number {
    return this.log.end;
  }

  get progress(): Progress {
    const next = this.pending[0];
    return next ? this.progressBefore(next) : sourceProgress(this.host.clock.now(), this.isBehind);
  }

  progressBefore([, at, , isBehind]: SourceRecord): Progress {
    return sourceProgress(at, isBehind);
  }

  /** Resolves when the value may be acknowledged. The sync is lazy unless `flush` is called. */
  accept(value: unknown, receipt?: unknown): Promise<void> {
    this.host.meter.received++;
    this.lastArrival = nextArrival(this.host.clock.now(), this.lastArrival);
    const at = this.lastArrival;
    const record: SourceRecord = this.isBehind ? [value, at, receipt, true] : [value, at, receipt];
    const written = this.write(record, payloadBytesOf(value));
    if (written !== this.latest.written) {
      const synced = this.host.syncMs === undefined ? written.then(() => this.synced()) : written;
      this.latest = { written, durable: synced.then(() => this.deadLetter) };
    }
    return this.latest.durable;
  }

  /** Syncs without delay, and resolves when everything in the log may be acknowledged. */
  async flush(): Promise<void> {
    await this.latest.written;
    if (this.host.syncMs !== undefined) return;
    const synced = this.synced();
    this.startSync();
    await synced;
  }

  recent(): LoggedValue<unknown>[] {
    return [...this.log.tail(RECENT_VALUES), ...this.pending].slice(-RECENT_VALUES).map(loggedValueOf);
  }

  *unconfirmed(): Iterable<LoggedValue<unknown>> {
    this.tracksConfirmations = true;
    for (const record of this.log.recordsFrom(this.retainFrom)) yield loggedValueOf(record);
    yield* this.pending.map(loggedValueOf);
  }

  confirm(position: number): void {
    // An answer from the broker can still arrive after the deadline for stopping.
    if (this.closed) return;
    this.tracksConfirmations = true;
    this.log.releaseLazily(Math.max(this.log.released, Math.min(position, this.log.end)));
  }

  override status(): ReturnType<StepLog['status']> {
    const { cause } = this;
    const problems = this.problems.slice(0, MAX_SHOWN_PROBLEMS);
    if (problems.length < this.problems.length)
      problems.push(`and ${this.problems.length - problems.length} more`);
    return {
      ...super.status(),
      keptBytes: this.retention.bytes,
      lossWarnings: [...this.lossWarnings],
      ...(cause && { cause }),
      ...(problems.length > 0 && { problems }),
    };
  }

  override trim(offset: Offset): void {
    super.trim(offset);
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

  /** The unconfirmed records stay, because redeliveries are compared with them. */
  protected override get retainFrom(): number {
    return this.tracksConfirmations ? Math.max(this.log.released, this.log.end - MAX_UNCONFIRMED) : Infinity;
  }

  protected retain(segment: Segment): void {
    this.retention.add(segment);
  }

  protected override onWritten(bytes: number): void {
    this.retention.shrinkToCap();
    super.onWritten(bytes);
  }

  protected override repairWrite(): boolean {
    return super.repairWrite() || this.retention.clear();
  }

  protected reject([value]: SourceRecord, problem: string): void {
    this.host.meter.failed++;
    const deadLetter = (this.deadLetter = this.host.reject(value, problem));
    void deadLetter.then(() => this.deadLetter === deadLetter && (this.deadLetter = undefined));
  }

  private get isBehind(): boolean {
    return !this.connected || this.hasBacklog;
  }

  /** Resolves when all that is written has been synced, however many attempts that takes. */
  private synced(): Promise<void> {
    this.syncLazily();
    return new Promise((resolve) => this.awaitingSync.push(resolve));
  }
}
