import type { DiskSpace } from '../log/folder.js';

/** Named blobs. A name is any text, and `/` separates folders. A write is atomic, and durable once it resolves. */
export interface BlobStore {
  put(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<void>;
  /** Writes atomically if the name is free, and returns whether it did. */
  putIfAbsent(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<boolean>;
  get(name: string, signal?: AbortSignal): Promise<Uint8Array | undefined>;
  /** The full names that start with `prefix`, sorted. */
  list(prefix: string, signal?: AbortSignal): Promise<string[]>;
  delete(name: string, signal?: AbortSignal): Promise<void>;
  /** The free space of a store on this machine, if its disk reports that. */
  space?(): DiskSpace | undefined;
}

/** A store that knows how old its blobs are. */
export interface DatedBlobStore extends BlobStore {
  /** When each blob whose name starts with `prefix` was last written, on the store's clock. */
  writeTimes(prefix: string, signal?: AbortSignal): Promise<Map<string, number>>;
}
