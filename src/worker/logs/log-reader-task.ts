import type { Cancel } from '../../platform/clock.js';
import type { BarrierOrder } from '../../protocol/regions.js';
import type { Batch } from '../../log/segment.js';
import type { TaskHost } from '../../runtime/host.js';
import { SLICE_MS, Task } from '../../runtime/task.js';
import { PROMPT_WATERMARK_MS, type Tuple } from '../../runtime/tuple.js';
import type { Offset, TaskSnapshot } from '../../api/snapshot.js';
import type { LogReader, LogRecord, StepLog } from './step-log.js';

/** The time between watermarks, which bounds how late timers fire. It grows while the log is idle, to save work. */
const WATERMARK_MS = { busy: 100, idle: 1_000 };
const IDLE_BACKOFF = 1.125;

/** Reads a log into a region, at the pace that the region allows. Barriers and watermarks start here. */
export class LogReaderTask extends Task implements LogReader {
  position: number;
  /** Where the log ended when the epoch began. */
  private readonly backlogEnd: number;
  private batch: Batch<LogRecord> | undefined;
  private skipped: NonNullable<Offset['skipped']>;
  /** The task reads up to this position, which is 0 until it is started. */
  private stopAt = 0;
  /** A barrier that waits for reading to reach `stopAt`. */
  private pendingBarrier: BarrierOrder | undefined;
  private cancelDeadline: Cancel | undefined;
  private cancelTick: Cancel | undefined;
  private tickMs = 0;
  /** A later step depends on watermarks, so they come often, and keep pace with a backlog's arrival times. */
  private isPrompt = false;
  private lastWatermarkAt = -Infinity;
  /** The task has used up its slice of this turn of the event loop, and goes on in the next. */
  private hasYielded = false;

  constructor(
    host: TaskHost,
    private readonly unit: string,
    private readonly stepLog: StepLog,
    offset: Offset | undefined,
  ) {
    super(host);
    stepLog.log.extendTo(offset);
    this.position = stepLog.resumeFrom(offset);
    this.skipped = (offset?.logId === stepLog.log.id && offset.skipped) || [];
    this.backlogEnd = stepLog.highWaterMark;
    // A log that drops its oldest records counts those itself.
    if (stepLog.status().whenFull === 'wait') this.countMissing(offset);
    stepLog.reader = this;
    stepLog.finishedAt = 0;
    host.context.signal.addEventListener('abort', () => {
      if (stepLog.reader === this) stepLog.reader = undefined;
      this.cancelDeadline?.();
      this.cancelTick?.();
    });
  }

  start(): void {
    this.stopAt = Infinity;
    this.isPrompt = this.partitioners.some((partitioner) => partitioner.carriesProgress);
    if (this.stepLog.full) this.noteChange();
    if (this.partitioners.some((partitioner) => partitioner.carriesWatermarks))
      this.tickAfter(WATERMARK_MS.busy);
    this.wake();
  }

  /** Reads no more in this epoch, apart from a batch that it has been given. */
  pause(): void {
    if (this.stopAt === Infinity) this.stopAt = this.position;
  }

  barrier(order: BarrierOrder): void {
    const { batch, drainMs } = order;
    this.pendingBarrier = order;
    if (batch?.head === this.unit && this.peek()) {
      if (batch.skip) this.skip();
      else this.stopAt = Math.min(this.stepLog.highWaterMark, this.position + batch.records);
    } else if (drainMs && this.stopAt === Infinity) {
      this.stopAt = this.stepLog.highWaterMark;
      this.cancelDeadline = this.clock.after(drainMs, () => this.sendBarrier());
    } else {
      return this.sendBarrier();
    }
    this.work();
  }

  /** Intake comes before a backlog, since a broker drops messages for a source that falls far behind. */
  onAppend(): void {
    if (!this.hasYielded) this.work();
  }

  override work(): void {
    if (this.stopped) return;
    this.hasYielded = false;
    const start = this.clock.monotonic();
    const clusterOffset = this.clock.now() - start;
    for (let now = start, tuple; this.position < this.stopAt && !this.isHeld && (tuple = this.peek());) {
      if (this.tickMs > WATERMARK_MS.busy) this.tickAfter(WATERMARK_MS.busy);
      if (this.isPrompt && tuple.origin.at - this.lastWatermarkAt >= PROMPT_WATERMARK_MS)
        this.sendWatermark();
      this.position++;
      this.noteChange();
      this.meter.waitMs += Math.max(0, now + clusterOffset - tuple.origin.at);
      this.process(tuple);
      if (this.position < this.stepLog.highWaterMark && (now = this.clock.monotonic()) - start > SLICE_MS) {
        this.hasYielded = true;
        return this.wake();
      }
    }
    if (!this.hasCaughtUp && this.stopAt > 0 && this.position >= this.backlogEnd) this.passCaughtUp();
    if (this.pendingBarrier && this.position >= this.stopAt) this.sendBarrier();
  }

  protected process(tuple: Tuple): void {
    this.emit(tuple.value, tuple);
  }

  protected async snapshot(): Promise<TaskSnapshot> {
    // Records dropped ahead of the reader are already counted, and a recovery must not count them again.
    const read = this.stepLog.log.offsetAt(Math.max(this.position, this.stepLog.log.start));
    if (this.skipped.length > 0) read.skipped = this.skipped;
    // A log is trimmed to this checkpoint only by the next, and a full log takes no input that would trigger that.
    if (this.stepLog.full) this.noteChange();
    await this.stepLog.syncRead();
    return { read };
  }

  /** The next record, if there is one to read. Dropped, damaged and undone records are skipped. */
  private peek(): Tuple | undefined {
    const { stepLog } = this;
    while (this.position < stepLog.highWaterMark) {
      const { batch, skipped } = this;
      if (skipped[0] && this.position >= skipped[0][0]) {
        this.position = Math.max(this.position, skipped[0][1]);
        this.skipped = skipped.slice(1);
        continue;
      }
      // Records that were counted as dropped must not be read, even from a batch that is already in memory.
      this.position = Math.max(this.position, stepLog.log.start);
      if (batch && batch.first <= this.position && this.position < batch.first + batch.records.length)
        return stepLog.tupleAt(batch, this.position);
      if (this.position >= stepLog.highWaterMark) break;
      try {
        this.batch = stepLog.log.read(this.position)!;
      } catch (error) {
        this.hold();
        this.host.onFailure(error);
        break;
      }
      if (this.batch.first > this.position)
        this.stepOverGap(Math.min(this.batch.first, stepLog.highWaterMark));
    }
    return undefined;
  }

  private countMissing(offset: Offset | undefined): void {
    const { log } = this.stepLog;
    const gone = log.recordLoss(log.positionOf(offset) ?? 0, log.start);
    if (gone === 0) return;
    this.meter.drop('gone before a recovery', gone);
    this.host.context.warn(
      `${gone} records that no checkpoint covers are gone from its log, so its steps go on without them: a checkpoint or a file of the log has been lost`,
    );
  }

  private stepOverGap(end: number): void {
    const lost = this.stepLog.log.recordLoss(this.position, end);
    if (lost > 0) this.meter.drop('log damaged', lost);
    this.position = end;
    this.noteChange();
  }

  private skip(): void {
    this.reject(this.peek()!, 'it crashed its node each time that it was handled, or made it hang');
    this.stopAt = ++this.position;
  }

  private sendBarrier(): void {
    const { checkpoint, final } = this.pendingBarrier!;
    this.pendingBarrier = undefined;
    this.cancelDeadline?.();
    if (final) {
      this.cancelTick?.();
      this.stepLog.finishedAt = this.position;
    }
    this.passBarrier({ barrier: checkpoint, final });
  }

  private tickAfter(ms: number): void {
    const { position } = this;
    this.tickMs = ms;
    this.cancelTick?.();
    this.cancelTick = this.clock.after(ms, () => {
      const isIdle = position === this.position && !this.isPrompt;
      this.tickAfter(isIdle ? Math.min(WATERMARK_MS.idle, IDLE_BACKOFF * ms) : ms);
      this.sendWatermark();
    });
  }

  private sendWatermark(): void {
    const { stepLog } = this;
    const next = this.peek() && this.batch!.records[this.position - this.batch!.first];
    const { watermark, complete } = next ? stepLog.progressBefore(next) : stepLog.progress;
    this.lastWatermarkAt = next?.[1] ?? watermark;
    this.setProgress(watermark, complete);
  }
}
