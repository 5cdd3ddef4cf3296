import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { pipe } from 'rxjs';
import { zip, declaration as zipDeclaration } from '../media/zip.js';
import type { NamedBytes } from '../reading.js';
import { blobOptions } from './blob-folder.js';
import { blobUpload, declaration as uploadDeclaration } from './blob-upload.js';

export const declaration = declarePart({
  name: 'remoteZip',
  summary:
    '`zip` and `blobUpload` in one step: collects files into an archive, stores it, and emits its name.',
  options: z.strictObject({
    ...zipDeclaration.options.shape,
    ...blobOptions,
    keepMs: uploadDeclaration.options.shape.keepMs,
  }),
});

export function remoteZip(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(
    options,
    ({ url, folder, keepMs, ...zipOptions }): OperatorSpec<NamedBytes, string> => {
      const { state, implementations } = zip(zipOptions);
      const collect = implementations.fflate!;
      const upload = blobUpload({ url, folder, keepMs }).implementations.store!;
      return {
        effects: true,
        state,
        implementations: {
          store: { load: collect.load, build: (ctx) => pipe(collect.build(ctx), upload.build(ctx)) },
        },
      };
    },
  );
}
