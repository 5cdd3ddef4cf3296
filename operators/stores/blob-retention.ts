import type { StepContext } from 'freshet';
import type { BlobFolder } from './blob-folder.js';

/** Listing a folder is expensive, so it is swept ten times in a retention period, and at least every hour. */
const SWEEPS_A_PERIOD = 10;
const MAX_SWEEP_GAP_MS = 3_600_000;

/** Deletes a folder's old blobs in the background, for as long as new ones come. */
export class BlobRetention {
  private nextSweep = -Infinity;
  /** While a sweep runs, the names that are being written anew. */
  private spared: Set<string> | undefined;

  constructor(
    private readonly folder: BlobFolder,
    private readonly keepMs: number,
    private readonly ctx: StepContext,
  ) {}

  beforeUpload(name: string): void {
    this.spared?.add(name);
  }

  afterUpload(): void {
    if (this.spared || performance.now() < this.nextSweep) return;
    this.nextSweep = performance.now() + Math.min(this.keepMs / SWEEPS_A_PERIOD, MAX_SWEEP_GAP_MS);
    this.sweep((this.spared = new Set()))
      .catch(
        (error: Error) =>
          this.ctx.signal.aborted || this.ctx.warn(`cannot delete old blobs: ${error.message}`),
      )
      .finally(() => (this.spared = undefined));
  }

  private async sweep(spared: Set<string>): Promise<void> {
    const signal = AbortSignal.any([this.ctx.signal, AbortSignal.timeout(MAX_SWEEP_GAP_MS)]);
    const times = await this.folder.writeTimes(signal);
    let newest = -Infinity;
    for (const time of times.values()) if (time > newest) newest = time;
    // The earlier of the store's clock and ours, so that one that is far ahead deletes nothing.
    const limit = Math.min(newest, Date.now()) - this.keepMs;
    for (const [name, time] of times) {
      signal.throwIfAborted();
      if (time < limit && !spared.has(name)) await this.folder.delete(name, signal);
    }
  }
}
