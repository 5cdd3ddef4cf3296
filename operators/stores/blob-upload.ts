import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { NamedBytes } from '../reading.js';
import { blobOptions, openBlobFolder } from './blob-folder.js';
import { BlobRetention } from './blob-retention.js';

export const declaration = declarePart({
  name: 'blobUpload',
  summary: 'Stores named bytes, in place of any blob of that name, and emits the name once they are safe.',
  options: z.strictObject({
    ...blobOptions,
    keepMs: z
      .number()
      .positive()
      .optional()
      .describe("Delete the folder's blobs once they are this much older than the newest. Default: keep all"),
    concurrency: z
      .int()
      .min(1)
      .max(64)
      .default(1)
      .describe('Uploads at once. Above 1, two blobs of one name may be stored in either order'),
    timeoutMs: z.int().positive().default(120_000).describe('An upload that takes longer is started again'),
  }),
});

export function blobUpload(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<NamedBytes, string> => ({
    effects: true,
    implementations: {
      store(ctx) {
        const folder = openBlobFolder(o, ctx);
        const retention = o.keepMs ? new BlobRetention(folder, o.keepMs, ctx) : undefined;
        return ctx.async(
          async (blob: NamedBytes, { signal }) => {
            retention?.beforeUpload(blob?.name);
            await folder.put(blob, signal);
            retention?.afterUpload();
            return blob.name;
          },
          { retry: true, concurrency: o.concurrency, timeoutMs: o.timeoutMs },
        );
      },
    },
  }));
}
