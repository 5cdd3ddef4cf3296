import type { Batch } from '../../storage/log/segment.js';
import { Tuple } from '../../task/tuple.js';
import type { LogMark } from '../../topology/snapshot.js';
import { StepLog } from './step-log.js';

export type BufferRecord = [
  value: unknown,
  at: number,
  key: string,
  log: string,
  position: number,
  branch: number,
];

/**
 * The log between two regions. A record is released to the reader only once a checkpoint of the writer's region
 * covers it, and a recovery takes back the rest. So the reader never sees a record twice.
 */
export class BufferLog extends StepLog<BufferRecord> {
  /** How far the writer's input has come. */
  writerWatermark = -Infinity;
  private sealedWatermark = -Infinity;
  private releasedWatermark = -Infinity;

  get readable(): number {
    return this.log.released;
  }

  get watermark(): number {
    const holdsNothingBack = this.readable === this.log.end && this.pending.length === 0;
    return holdsNothingBack ? this.writerWatermark : this.releasedWatermark;
  }

  add({ value, key, origin, branch }: Tuple): Promise<void> {
    return this.write([value, origin.at, key, origin.log, origin.position, branch]);
  }

  /** Marks the end for a checkpoint. Nothing may be waiting to be written. */
  async seal(): Promise<LogMark> {
    const mark = this.log.mark(this.log.end);
    this.sealedWatermark = this.writerWatermark;
    await this.log.sync();
    return mark;
  }

  release(mark: LogMark | undefined): void {
    this.log.released = Math.max(this.log.released, this.log.positionOf(mark) ?? 0);
    this.releasedWatermark = this.sealedWatermark;
    this.onSpaceChange();
    this.reader?.work();
  }

  /** Goes back to a checkpoint, for a writer that is about to replay what followed it. */
  rewind(mark: LogMark | undefined): void {
    this.writerWatermark = this.sealedWatermark = this.releasedWatermark;
    this.release(mark);
    this.pending = [];
    this.log.truncate(this.readable);
    this.onSpaceChange();
  }

  tupleAt({ records, first }: Batch<BufferRecord>, index: number): Tuple {
    const [value, at, key, log, position, branch] = records[index - first]!;
    return new Tuple(value, key, { log, position, at }, branch);
  }
}
