import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { NamedBytes } from '../reading.js';
import { blobOptions, openBlobFolder } from './blob-folder.js';

export const declaration = declarePart({
  name: 'blobUpload',
  summary: 'Stores named bytes, in place of any blob of that name, and emits the name once they are safe.',
  options: z.strictObject({
    ...blobOptions,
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
        return ctx.async(
          async (blob: NamedBytes, { signal }) => {
            await folder.put(blob, signal);
            return blob.name;
          },
          { retry: true, concurrency: o.concurrency, timeoutMs: o.timeoutMs },
        );
      },
    },
  }));
}
