import { declarePart, Rejection, z, type OperatorSpec, type OptionsOf } from 'freshet';
import type { NamedBytes } from '../reading.js';
import { blobOptions, openBlobFolder } from './blob-folder.js';

export const declaration = declarePart({
  name: 'blobDownload',
  summary: 'Fetches the blob of each name. A name with no blob is rejected.',
  options: z.strictObject({
    ...blobOptions,
    timeoutMs: z.int().positive().default(120_000).describe('A download that takes longer is started again'),
  }),
});

export function blobDownload(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<string, NamedBytes> => ({
    effects: true,
    implementations: {
      store(ctx) {
        const folder = openBlobFolder(o, ctx);
        return ctx.async(
          async (name: string, { signal }) => {
            const bytes = await folder.get(name, signal);
            if (!bytes) throw new Rejection(`there is no blob "${name}" in "${o.folder ?? ctx.topology}"`);
            return { name, bytes };
          },
          { retry: true, timeoutMs: o.timeoutMs },
        );
      },
    },
  }));
}
