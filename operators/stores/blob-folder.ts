import { join } from 'node:path';
import { openBlobStore, Rejection, z, type StepContext } from 'freshet';
import type { NamedBytes } from '../reading.js';

export const blobOptions = {
  url: z
    .string()
    .min(1)
    .optional()
    .describe(
      'A folder or `s3://BUCKET/PREFIX`. Default: `FRESHET_BLOBS`, or else `stores/blobs` on the node',
    ),
  folder: z.string().min(1).optional().describe("The folder within the store. Default: the topology's name"),
};

export interface BlobFolder {
  put(blob: NamedBytes, signal: AbortSignal): Promise<void>;
  get(name: string, signal: AbortSignal): Promise<Uint8Array | undefined>;
  delete(name: string, signal: AbortSignal): Promise<void>;
  writeTimes(signal: AbortSignal): Promise<Map<string, number>>;
}

export function openBlobFolder(options: { url?: string; folder?: string }, ctx: StepContext): BlobFolder {
  const url = options.url ?? process.env.FRESHET_BLOBS;
  const store = openBlobStore(url || join(ctx.storeDir, 'blobs'));
  // A simulation has its own `storeDir`. Any other store is shared with live runs, so it needs a separate name there.
  const prefix = `${url && ctx.simulated ? 'simulated/' : ''}${options.folder ?? ctx.topology}/`;
  const wholeName = (name: unknown): string => {
    if (typeof name !== 'string' || name === '')
      throw new Rejection("a blob's name must be text, and not empty");
    return prefix + name;
  };
  return {
    async put(blob, signal) {
      if (!(blob?.bytes instanceof Uint8Array)) throw new Rejection('a blob must be { name, bytes }');
      await store.put(wholeName(blob.name), blob.bytes, signal);
    },
    get: async (name, signal) => store.get(wholeName(name), signal),
    delete: (name, signal) => store.delete(prefix + name, signal),
    async writeTimes(signal) {
      const times = await store.writeTimes(prefix, signal);
      return new Map(Array.from(times, ([name, time]) => [name.slice(prefix.length), time]));
    },
  };
}
