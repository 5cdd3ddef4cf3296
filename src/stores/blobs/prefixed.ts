import type { BlobStore } from '../blob-store.js';

/** The blobs under one prefix, as a store of their own. A call that has no signal times out after `timeoutMs`. */
export function withPrefix(store: BlobStore, prefix: string, timeoutMs: number): BlobStore {
  const limit = (): AbortSignal => AbortSignal.timeout(timeoutMs);
  return {
    put: (name, bytes, signal = limit()) => store.put(prefix + name, bytes, signal),
    putIfAbsent: (name, bytes, signal = limit()) => store.putIfAbsent(prefix + name, bytes, signal),
    get: (name, signal = limit()) => store.get(prefix + name, signal),
    delete: (name, signal = limit()) => store.delete(prefix + name, signal),
    space: () => store.space?.(),
    list: async (start, signal = limit()) =>
      (await store.list(prefix + start, signal)).map((name) => name.slice(prefix.length)),
  };
}
