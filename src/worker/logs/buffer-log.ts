import type { Batch } from '../../log/segment.js';
import { Tuple } from '../../runtime/tuple.js';
import type { Offset } from '../../api/snapshot.js';
import { StepLog } from './step-log.js';

export type BufferRecord = [
  value: unknown,
  at: number,
  key: string,
  log: string,
  position: number,
  branch: number,
];

const tupleOf = ([value, at, key, log, position, branch]: BufferRecord): Tuple =>
  new Tuple(value, key, { log, position, at }, branch);

/** Bounds the memory that a replay takes. It is far more than one checkpoint releases. */
const MAX_REPEATS = 1_000_000;
/** Input that was logged this long after a replay began shows that the replay is over. */
const REPLAY_MS = 60_000;
const SKIPPED = Promise.resolve();

/** A writer's way back to where it was, from a checkpoint that is older than what the buffer has released. */
interface Replay {
  from: number;
  until: number;
  /** Of the released records that it has yet to repeat. */
  ids: Set<string>;
}

/**
 * The log between two regions. A record is released to the reader only once a checkpoint of the writer's region
 * covers it, and a recovery takes back the rest. So the reader never sees a record twice. If that checkpoint is
 * then lost, its records cannot be taken back, and the writer's repeats of them are skipped by id.
 */
export class BufferLog extends StepLog<BufferRecord> {
  writer: { reject(tuple: Tuple, reason: string): void } | undefined;
  /** How far the writer's input has come. */
  writerWatermark = -Infinity;
  private sealedWatermark = -Infinity;
  private releasedWatermark = -Infinity;
  private releasedBefore = 0;
  private replay: Replay | undefined;

  get readable(): number {
    return this.log.released;
  }

  get watermark(): number {
    const holdsNothingBack = this.readable === this.log.end && this.pending.length === 0;
    return holdsNothingBack ? this.writerWatermark : this.releasedWatermark;
  }

  add(tuple: Tuple): Promise<void> {
    if (this.isRepeat(tuple)) return SKIPPED;
    const { value, key, origin, branch } = tuple;
    return this.write([value, origin.at, key, origin.log, origin.position, branch]);
  }

  /** Marks the end for a checkpoint. Nothing may be waiting to be written. */
  async seal(): Promise<Offset> {
    const mark = this.log.mark(this.log.end);
    if (this.replay) mark.replayingFrom = this.replay.from;
    this.sealedWatermark = this.writerWatermark;
    await this.log.sync();
    return mark;
  }

  release(mark: Offset | undefined): void {
    const position = this.log.positionOf(mark) ?? 0;
    if (position > this.log.released)
      [this.releasedBefore, this.log.released] = [this.log.released, position];
    this.releasedWatermark = this.sealedWatermark;
    this.onSpaceChange();
    this.reader?.work();
  }

  /** Goes back to a checkpoint, for a writer that is about to replay what followed it. */
  rewind(mark: Offset | undefined): void {
    this.writerWatermark = this.sealedWatermark = this.releasedWatermark;
    this.log.extendTo(mark);
    this.release(mark);
    this.pending = [];
    this.log.truncate(this.readable);
    this.replay = this.replayFrom(mark);
    this.onSpaceChange();
  }

  tupleAt({ records, first }: Batch<BufferRecord>, index: number): Tuple {
    return tupleOf(records[index - first]!);
  }

  protected reject(record: BufferRecord, problem: string): void {
    this.writer?.reject(tupleOf(record), problem);
  }

  /** The last release stays while there is room, in case its checkpoint is lost. */
  protected override get neededFrom(): number {
    return this.releasedBefore;
  }

  private replayFrom(mark: Offset | undefined): Replay | undefined {
    const { log, readable, host } = this;
    const position = log.positionOf(mark) ?? 0;
    const from = Math.min(
      readable,
      Math.max(Math.min(position, mark?.replayingFrom ?? position), log.start, readable - MAX_REPEATS),
    );
    if (from > position)
      host.warn(
        `the steps before it go back past ${from - position} records that it has let go, which those after it may get again`,
      );
    if (from === readable) return undefined;

    const ids = new Set<string>();
    for (const batch of log.batchesFrom(from)) {
      batch.records.forEach((_, i) => ids.add(this.tupleAt(batch, batch.first + i).id));
    }
    return { from, until: host.clock.now() + REPLAY_MS, ids };
  }

  private isRepeat(tuple: Tuple): boolean {
    const { replay } = this;
    if (!replay) return false;
    const isRepeat = replay.ids.delete(tuple.id);
    if (replay.ids.size === 0 || tuple.origin.at > replay.until) this.replay = undefined;
    return isRepeat;
  }
}
