import { oncePerTurn, pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { Queue } from '../platform/queue.js';
import type { Delivery, Publisher, SinkWriter } from '../topology/context.js';
import { Rejection } from '../topology/failures.js';
import type { Sink } from '../topology/parts.js';
import type { TaskSnapshot } from '../topology/snapshot.js';
import { DEFAULT_TIMEOUT_MS, persistently, withTimeout } from './attempts.js';
import { CatchUp } from './catch-up.js';
import type { TaskHost } from './host.js';
import { Task } from './task.js';
import { QUEUE_WEIGHT, type Tuple, weightOf } from './tuple.js';

const DEFAULT_MAX_BATCH = 500;
const LEASE_POLL_MS = 50;

export interface SinkServices {
  publisher: Publisher;
  /** False once this node may have been given up for dead, and another may be writing in its place. */
  holdsLease(): boolean;
}

function deliveryOf(tuple: Tuple): Delivery<unknown> {
  return { value: tuple.value, id: tuple.id, key: tuple.key, now: Math.floor(tuple.origin.at) };
}

/** Writes results in batches, and lets a barrier pass only when all before it are safe. */
export class SinkTask extends Task {
  private readonly waiting = new Queue<Tuple>();
  private readonly flushSoon = oncePerTurn(this.clock, () => this.flush());
  private readonly maxBatch: number;
  private readonly catchUp: CatchUp;
  private isPacing = false;
  private writer: SinkWriter<unknown> | undefined;
  private weight = 0;
  private writes = 0;
  /** When the oldest of the waiting results came. */
  private waitingSince = 0;
  private full = false;
  /** When a result last left, or came to an idle sink. */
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

  /** While results wait: since when none has left, on the cluster's clock, and the last error since then. */
  get stalled(): { since: number; cause: string } | undefined {
    if (!this.hasResults) return undefined;
    return { since: this.progressAt, cause: this.lastError ?? 'it has not answered yet' };
  }

  private get hasResults(): boolean {
    return this.waiting.length > 0 || this.writes > 0;
  }

  /** Opens the sink, for as long as that takes. Results wait meanwhile. */
  async open(): Promise<void> {
    const context = { ...this.host.context, publisher: this.services.publisher };
    const close = async (): Promise<void> => {
      try {
        await this.writer?.close?.();
      } catch (error) {
        context.warn(`could not close: ${messageOf(error)}`);
      }
    };
    try {
      this.writer = await persistently(this.host, () => this.sink.open(context), this.noteError);
      this.lastError = undefined;
    } catch (error) {
      if (!this.stopped) this.host.onFailure(error);
      return;
    }
    if (this.stopped) return close();
    context.signal.addEventListener('abort', () => void close());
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

  private readonly noteError = (error: unknown): void => void (this.lastError = messageOf(error));

  private noteProgress(): void {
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
      void this.write(this.writer, batch).then(() => {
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

  private async write(writer: SinkWriter<unknown>, batch: Tuple[]): Promise<void> {
    const { host, clock, meter } = this;
    const { signal } = host.context;
    const deliveries = batch.map(deliveryOf);
    let startedAt = 0;
    try {
      await persistently(
        host,
        async () => {
          while (!this.services.holdsLease()) {
            await pause(clock, LEASE_POLL_MS, signal);
            signal.throwIfAborted();
          }
          startedAt = clock.now();
          await withTimeout(host, this.sink.timeoutMs ?? DEFAULT_TIMEOUT_MS, (timeout) =>
            writer.write(deliveries, timeout),
          );
        },
        this.noteError,
      );
      this.noteProgress();
      meter.asyncMs += (clock.now() - startedAt) * batch.length;
      meter.delivered(batch, startedAt);
    } catch (error) {
      if (!(error instanceof Rejection) || this.stopped) return;
      if (batch.length === 1) this.noteProgress();
      if (batch.length === 1) return this.reject(batch[0]!, error.message);
      const half = batch.length >> 1;
      await this.write(writer, batch.slice(0, half));
      await this.write(writer, batch.slice(half));
    }
  }
}
