import { oncePerTurn, pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { Queue } from '../platform/queue.js';
import type { Publisher, SinkWriter } from '../api/context.js';
import type { Sink } from '../api/parts.js';
import type { TaskSnapshot } from '../api/snapshot.js';
import { DEFAULT_TIMEOUT_MS, withRetries } from './attempts.js';
import { BatchWriter } from './batch-writer.js';
import { CatchUp } from './catch-up.js';
import type { TaskHost } from './host.js';
import { Task } from './task.js';
import { QUEUE_WEIGHT, type Tuple, weightOf } from './tuple.js';

const DEFAULT_MAX_BATCH = 500;

export interface SinkServices {
  publisher: Publisher;
  /** False once this node may have been declared dead, so that another may be writing in its place. */
  holdsLease(): boolean;
}

/** Writes results in batches. A barrier passes only when every result before it has been written. */
export class SinkTask extends Task {
  private readonly waiting = new Queue<Tuple>();
  private readonly flushSoon = oncePerTurn(this.clock, () => this.flush());
  private readonly maxBatch: number;
  private readonly catchUp: CatchUp;
  private isPacing = false;
  private writer: BatchWriter | undefined;
  private weight = 0;
  private writes = 0;
  /** When the oldest waiting result arrived. */
  private waitingSince = 0;
  private full = false;
  /** When a result was last written, or arrived at an idle sink. */
  private progressAt = 0;
  private lastError: string | undefined;

  constructor(
    host: TaskHost,
    private readonly sink: Sink<unknown>,
    private readonly services: SinkServices,
  ) {
    super(host);
    this.maxBatch = sink.maxBatch ?? DEFAULT_MAX_BATCH;
    this.catchUp = new CatchUp(sink.catchUpRate ?? Infinity);
  }

  override get queued(): number {
    return super.queued + this.waiting.length;
  }

  /** In results, since a write's duration counts once for each result in it. */
  override get concurrency(): number {
    return (this.sink.concurrency ?? 1) * this.maxBatch;
  }

  /** While results wait: the cluster time of the last progress, and the last error since then. */
  get stalled(): { since: number; cause: string } | undefined {
    if (!this.hasResults) return undefined;
    return { since: this.progressAt, cause: this.lastError ?? 'it has not answered yet' };
  }

  private get hasResults(): boolean {
    return this.waiting.length > 0 || this.writes > 0;
  }

  /** Opens the sink, retrying for as long as it takes. Results wait meanwhile. */
  async open(): Promise<void> {
    const context = { ...this.host.context, publisher: this.services.publisher };
    const startedAt = this.clock.now();
    let writer: SinkWriter<unknown>;
    const close = async (): Promise<void> => {
      try {
        await writer.close?.();
      } catch (error) {
        context.warn(`could not close: ${messageOf(error)}`);
      }
    };
    try {
      writer = await withRetries(this.host, () => this.sink.open(context), this.recordError);
      this.lastError = undefined;
    } catch (error) {
      if (!this.stopped) this.host.onFailure(error);
      return;
    }
    if (this.stopped) return close();
    context.signal.addEventListener('abort', () => void close());
    this.writer = new BatchWriter(this.host, writer, {
      startedAt,
      timeoutMs: this.sink.timeoutMs ?? DEFAULT_TIMEOUT_MS,
      holdsLease: () => this.services.holdsLease(),
      upcoming: () => [...this.waiting, ...this.inputChannels.flatMap((channel) => channel.tuples())],
      reject: (tuple, cause) => this.reject(tuple, cause),
      onProgress: () => this.recordProgress(),
      onError: this.recordError,
    });
    this.flush();
  }

  protected process(tuple: Tuple): void {
    if (!this.hasResults) this.progressAt = this.clock.now();
    if (this.waiting.length === 0) {
      this.waitingSince = this.clock.monotonic();
      this.beginWork();
      this.flushSoon();
    }
    this.waiting.push(tuple);
    this.weight += weightOf(tuple);
    this.updatePressure();
  }

  protected snapshot(): TaskSnapshot {
    return {};
  }

  private readonly recordError = (error: unknown): void => void (this.lastError = messageOf(error));

  private recordProgress(): void {
    this.progressAt = this.clock.now();
    this.lastError = undefined;
  }

  private updatePressure(): void {
    const full = this.weight >= QUEUE_WEIGHT || this.waiting.length >= 4 * this.maxBatch;
    if (full !== this.full) this.onPressure((this.full = full));
  }

  private flush(): void {
    while (
      this.writer &&
      !this.stopped &&
      this.waiting.length > 0 &&
      this.writes < (this.sink.concurrency ?? 1) &&
      !this.waitsForPace()
    ) {
      const batch: Tuple[] = [];
      while (batch.length < this.maxBatch && this.waiting.length > 0) {
        const tuple = this.waiting.shift()!;
        this.weight -= tuple.weight;
        batch.push(tuple);
      }
      const now = this.clock.monotonic();
      this.catchUp.charge(now, batch.length, batch[0]!.origin.at, batch.at(-1)!.origin.at);
      this.meter.waitMs += (now - this.waitingSince) * batch.length;
      this.waitingSince = now;
      this.writes++;
      this.beginWork();
      if (this.waiting.length === 0) this.endWork();
      void this.writer.write(batch).then(() => {
        this.writes--;
        this.flush();
        this.endWork();
      });
    }
    this.updatePressure();
  }

  private waitsForPace(): boolean {
    const waitMs = this.catchUp.waitMs(this.clock.monotonic());
    if (waitMs <= 0 || this.isPacing) return this.isPacing;
    void pause(this.clock, Math.ceil(waitMs), this.host.context.signal).then(() => {
      this.isPacing = false;
      this.flush();
    });
    return (this.isPacing = true);
  }
}
