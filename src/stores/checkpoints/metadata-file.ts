import type { BlobStore } from '../blob-store.js';
import { CorruptFile, encodeFile, decodeFile } from './format.js';

const COPIES = 'copies/';

/** The names of the metadata files in a store that holds nothing else. */
export async function listMetadataFiles(blobs: BlobStore): Promise<string[]> {
  const names = await blobs.list('');
  return [...new Set(names.map((name) => (name.startsWith(COPIES) ? name.slice(COPIES.length) : name)))];
}

/** A small record that is seldom written. It is stored twice, so that it survives damage to either copy. */
export class MetadataFile<T> {
  readonly files: string[];

  constructor(
    private readonly blobs: BlobStore,
    name: string,
    private readonly warn?: (message: string) => void,
  ) {
    this.files = [name, COPIES + name];
  }

  /** Returns `undefined` if neither copy is intact. If only one is, the other is repaired. */
  async read(): Promise<T | undefined> {
    const stored = await Promise.all(this.files.map((file) => this.blobs.get(file)));
    const contents = this.files.map((file, i) => unlessCorrupt<T>(file, stored[i]));
    const content = contents.find((each) => each !== undefined);
    if (content === undefined) {
      if (stored.some(Boolean))
        this.warn?.(`the note "${this.files[0]}" is corrupt, and is taken to be empty`);
      return undefined;
    }
    const bad = contents.indexOf(undefined);
    // A full disk must not fail the read. The next read tries the repair again.
    if (bad >= 0)
      await this.blobs[stored[bad] ? 'put' : 'putIfAbsent'](this.files[bad]!, encodeFile(content)).catch(
        () => {},
      );
    return content;
  }

  async write(content: T): Promise<void> {
    const bytes = encodeFile(content);
    const writes = this.files.map((file) => this.blobs.put(file, bytes));
    // Both writes must have ended before the caller can retry.
    await Promise.allSettled(writes);
    await Promise.all(writes);
  }

  async delete(): Promise<void> {
    for (const file of this.files) await this.blobs.delete(file);
  }
}

function unlessCorrupt<T>(name: string, stored: Uint8Array | undefined): T | undefined {
  try {
    return decodeFile<T>(name, stored);
  } catch (error) {
    if (error instanceof CorruptFile) return undefined;
    throw error;
  }
}
