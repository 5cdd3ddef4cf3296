// Epoch numbers are the checkpoint store's fencing tokens. A claim is a file `epochs/NUMBER` that names its owner.
// Claims are written with `putIfAbsent`, so a number has one owner, and the highest claim's owner owns the store.
import { Serial } from '../../platform/async.js';
import { FreshetError } from '../../platform/errors.js';
import type { BlobStore } from '../blob-store.js';
import { encodeFile, decodeFile } from './format.js';

export const EPOCHS_FOLDER = 'epochs/';

export const padded = (number: number): string => String(number).padStart(12, '0');

/** Another process has claimed a later epoch, so this process must stop. */
export class Fenced extends FreshetError {
  constructor() {
    super('another coordinator has taken over this topology');
  }
}

/** Allocates epoch numbers that are never reused, and throws `Fenced` once another process has claimed one. */
export class Epochs {
  current = 0;
  private readonly queue = new Serial();

  constructor(
    private readonly blobs: BlobStore,
    private readonly owner: string,
  ) {}

  /** Fences the previous owner. `used` is an epoch that it is known to have reached, even if its claim is gone. */
  async takeOver(used: number): Promise<void> {
    this.current = await this.newest();
    await this.claim(used);
  }

  claim(above = 0): Promise<number> {
    return this.queue.run(async () => {
      await this.checkNewest();
      await this.blobs.putIfAbsent(
        EPOCHS_FOLDER + padded(Math.max(this.current, above) + 1),
        encodeFile(this.owner),
      );
      await this.checkNewest();
      for (const name of await this.blobs.list(EPOCHS_FOLDER)) {
        if (name < EPOCHS_FOLDER + padded(this.current)) await this.blobs.delete(name);
      }
      return this.current;
    });
  }

  assertOwned(): Promise<void> {
    return this.queue.run(() => this.checkNewest());
  }

  /** An unknown claim may be this process's own, because a write that failed may have taken effect. */
  private async checkNewest(): Promise<void> {
    const newest = await this.newest();
    if (newest === this.current) return;
    const name = EPOCHS_FOLDER + padded(newest);
    const claim = await this.blobs.get(name);
    if (!claim || decodeFile(name, claim) !== this.owner) throw new Fenced();
    this.current = newest;
  }

  private async newest(): Promise<number> {
    return Number((await this.blobs.list(EPOCHS_FOLDER)).at(-1)?.slice(EPOCHS_FOLDER.length) ?? 0);
  }
}
