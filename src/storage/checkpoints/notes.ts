import type { BlobStore } from '../blob-store.js';
import { CorruptFile, seal, unseal } from './format.js';

/** One small record beside the checkpoints, whose loss costs no data. */
export class Note<T> {
  constructor(
    private readonly blobs: BlobStore,
    private readonly name: string,
  ) {}

  /** Gives `undefined` if it is missing or corrupt. */
  async read(): Promise<T | undefined> {
    try {
      return unseal<T>(this.name, await this.blobs.get(this.name));
    } catch (error) {
      if (error instanceof CorruptFile) return undefined;
      throw error;
    }
  }

  write(content: T): Promise<void> {
    return this.blobs.put(this.name, seal(content));
  }
}
