import { Serial } from '../../platform/async.js';
import { FreshetError } from '../../platform/errors.js';
import type { BlobStore } from '../blob-store.js';
import { seal, unseal } from './format.js';

const FOLDER = 'epochs/';

export const padded = (number: number): string => String(number).padStart(12, '0');

/** Someone else has claimed a later epoch, so this process must stop. */
export class Fenced extends FreshetError {
  constructor() {
    super('another coordinator has taken over this topology');
  }
}

/** Hands out epoch numbers that are never reused, and notices when a rival claims one. */
export class Epochs {
  current = 0;
  private readonly turns = new Serial();

  constructor(
    private readonly blobs: BlobStore,
    private readonly owner: string,
  ) {}

  /** Fences whoever used the store before. `used` is an epoch that it is known to have reached, even if its claim is gone. */
  async takeOver(used: number): Promise<void> {
    this.current = await this.newest();
    await this.claim(used);
  }

  claim(above = 0): Promise<number> {
    return this.turns.run(async () => {
      await this.checkNewest();
      await this.blobs.putIfAbsent(FOLDER + padded(Math.max(this.current, above) + 1), seal(this.owner));
      await this.checkNewest();
      for (const name of await this.blobs.list(FOLDER)) {
        if (name < FOLDER + padded(this.current)) await this.blobs.delete(name);
      }
      return this.current;
    });
  }

  assertOwned(): Promise<void> {
    return this.turns.run(() => this.checkNewest());
  }

  /** A claim names its owner, because a write that seemed to fail may have worked. */
  private async checkNewest(): Promise<void> {
    const newest = await this.newest();
    if (newest === this.current) return;
    const name = FOLDER + padded(newest);
    const claim = await this.blobs.get(name);
    if (!claim || unseal(name, claim) !== this.owner) throw new Fenced();
    this.current = newest;
  }

  private async newest(): Promise<number> {
    return Number((await this.blobs.list(FOLDER)).at(-1)?.slice(FOLDER.length) ?? 0);
  }
}
