import type { BlobStore } from '../blob-store.js';

/** The blobs under one prefix, as a store of their own. A call times out after `timeoutMs`. */
export function withPrefix(store: BlobStore, prefix: string, timeoutMs: number): BlobStore {
  const limit = (signal?: AbortSignal): AbortSignal => {
    const timeout = AbortSignal.timeout(timeoutMs);
    return signal ? AbortSignal.any([signal, timeout]) : timeout;
  };
  return {
    put: (name, bytes, signal) => store.put(prefix + name, bytes, limit(signal)),
    putIfAbsent: (name, bytes, signal) => store.putIfAbsent(prefix + name, bytes, limit(signal)),
    get: (name, signal) => store.get(prefix + name, limit(signal)),
    delete: (name, signal) => store.delete(prefix + name, limit(signal)),
    space: () => store.space?.(),
    list: async (start, signal) =>
      (await store.list(prefix + start, limit(signal))).map((name) => name.slice(prefix.length)),
  };
}
