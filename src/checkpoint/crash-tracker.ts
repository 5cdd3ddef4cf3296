// Finds a record that kills its node. After two crashes with no checkpoint of a log between them, that log is read
// in small batches, and in smaller ones after each further crash. A single record that crashes twice is rejected.
// A record that hangs its node is found too, since the node's watchdog turns the hang into a crash.
// Each log has its own search, since a region goes on without a log whose node is down.
import { ensure } from '../platform/collections.js';
import { PoisonRecordSearch, type SearchPolicy } from '../platform/poison-record-search.js';
import type { BarrierOrder } from '../protocol/regions.js';
import type { MetadataFile } from '../stores/checkpoints/metadata-file.js';

const BATCHES_TO_WIDEN = 32;
const POLICY: SearchPolicy = {
  failuresToNarrow: 2,
  maxLimit: 256,
  factor: 16,
  successesToWiden: () => BATCHES_TO_WIDEN,
  evidenceToConvict: 2,
};

type Batch = NonNullable<BarrierOrder['batch']>;

/** The logs that are being read, each with its search's limit at the time. A crash counts against these logs. */
type Reads = Map<string, number>;

/** The stored format, whose names are fixed. `exposed` holds the reads, and a stride is a limit, or 0 for none. */
export interface StoredCrashes {
  exposed: Map<string, number>;
  suspects: Map<string, { strikes: number; stride: number; calmSteps: number }>;
}

/** The tracker's state is stored, since the process that crashes may be the one that drives the region. */
export class CrashTracker {
  private reads: Reads = new Map();
  private readonly searches = new Map<string, PoisonRecordSearch>();
  /** By node: the reads at the time it was lost. Only its return tells a crash from a network outage. */
  private readonly readsAtLoss = new Map<string, Reads>();

  constructor(private readonly file: MetadataFile<StoredCrashes>) {}

  async load(isBystander = false): Promise<void> {
    const stored = await this.file.read();
    if (!stored) return;
    for (const [log, { stride, strikes, calmSteps }] of stored.suspects) {
      const search = new PoisonRecordSearch(
        POLICY,
        stride || Infinity,
        strikes,
        BATCHES_TO_WIDEN - calmSteps,
      );
      this.searches.set(log, search);
    }
    if (isBystander) return;
    // A clean stop leaves no reads, so any that are stored were ended by a crash.
    this.countCrash(new Map([...stored.exposed].map(([log, stride]) => [log, stride || Infinity])));
  }

  /** What to read next, unless all these logs may be read at full speed. */
  nextBatch(logs: readonly string[]): Batch | undefined {
    const head = logs.find((log) => this.limitOf(log) < Infinity);
    if (head === undefined) return undefined;
    const { limit, isConvicted } = this.searches.get(head)!;
    return { head, records: limit, skip: isConvicted };
  }

  /** Whether one more crash would get a record of these logs rejected. */
  isLastAttempt(logs: readonly string[]): boolean {
    return logs.some(
      (log) => this.limitOf(log) === 1 && this.searches.get(log)!.evidence === POLICY.evidenceToConvict - 1,
    );
  }

  /** Await this before any record of these logs flows. */
  beginReading(logs: readonly string[]): Promise<void> {
    this.reads = new Map(logs.map((log) => [log, this.limitOf(log)]));
    return this.save();
  }

  endReading(): Promise<void> {
    this.takeReads();
    return this.save();
  }

  /** A process that runs part of the region has died. */
  onCrash(): void {
    this.countCrash(this.takeReads());
  }

  onNodeLost(node: string): void {
    this.readsAtLoss.set(node, this.takeReads());
  }

  /** A node that is no longer part of the region turns out to have died. */
  onCrashElsewhere(node: string): void {
    const reads = this.readsAtLoss.get(node);
    if (reads) this.countCrash(reads);
    this.readsAtLoss.delete(node);
  }

  /** These logs have been read at full speed up to a checkpoint. */
  async onCheckpoint(logs: readonly string[]): Promise<void> {
    const { size } = this.searches;
    for (const log of logs) {
      this.searches.delete(log);
      this.forgetLostReads(log);
    }
    if (this.searches.size < size) await this.save();
  }

  /** A checkpoint covers the batch. The search ends with a rejected record, or at the end of the log. */
  onBatchRead({ head, skip }: Batch, advanced: boolean): Promise<void> {
    this.searches.get(head)?.onSuccess();
    if (skip || !advanced || this.limitOf(head) === Infinity) this.searches.delete(head);
    this.forgetLostReads(head);
    return this.endReading();
  }

  private limitOf(log: string): number {
    return this.searches.get(log)?.limit ?? Infinity;
  }

  private takeReads(): Reads {
    const { reads } = this;
    this.reads = new Map();
    return reads;
  }

  private countCrash(reads: Reads): void {
    for (const [log, limit] of reads) {
      // Late news of a crash in a larger batch says nothing about the records of the current batch.
      if (limit !== this.limitOf(log)) continue;
      ensure(this.searches, log, () => new PoisonRecordSearch(POLICY)).onFailure(limit);
      if (limit > 1) continue;
      // The next crash counts against this record only if its attempt begins after now.
      this.reads.delete(log);
      this.forgetLostReads(log);
    }
  }

  private forgetLostReads(log: string): void {
    for (const reads of this.readsAtLoss.values()) reads.delete(log);
  }

  private save(): Promise<void> {
    const strideOf = (limit: number): number => (limit < Infinity ? limit : 0);
    const stored: StoredCrashes = { exposed: new Map(), suspects: new Map() };
    for (const [log, limit] of this.reads) stored.exposed.set(log, strideOf(limit));
    for (const [log, { limit, evidence, successesLeft }] of this.searches) {
      const calmSteps = limit < Infinity ? BATCHES_TO_WIDEN - successesLeft : 0;
      stored.suspects.set(log, { strikes: evidence, stride: strideOf(limit), calmSteps });
    }
    return this.file.write(stored);
  }
}
