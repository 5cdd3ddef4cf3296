import { promisify } from 'node:util';
import { brotliCompress, constants, gzip } from 'node:zlib';
import { declarePart, z, type OperatorContext, type OperatorSpec, type OptionsOf } from 'freshet';
import type { NamedBytes } from '../reading.js';
import { checkSize, MIB } from './limits.js';

const MAX_BYTES = 60 * MIB;

export const declaration = declarePart({
  name: 'compress',
  summary: 'Compresses a file of up to 60 MiB with gzip or Brotli, and adds `.gz` or `.br` to its name.',
  options: z.strictObject({}),
});

const gzipAt = (level: number) => (bytes: Uint8Array) => promisify(gzip)(bytes, { level });

const brotliAt = (quality: number) => (bytes: Uint8Array) =>
  promisify(brotliCompress)(bytes, {
    params: { [constants.BROTLI_PARAM_QUALITY]: quality, [constants.BROTLI_PARAM_SIZE_HINT]: bytes.length },
  });

function compressWith(extension: string, encode: (bytes: Uint8Array) => Promise<Uint8Array>) {
  return (ctx: OperatorContext) =>
    ctx.async(
      async (file: NamedBytes): Promise<NamedBytes> => {
        checkSize(file, MAX_BYTES);
        return { name: file.name + extension, bytes: await encode(file.bytes) };
      },
      { concurrency: 2, timeoutMs: 300_000 },
    );
}

export function compress(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (): OperatorSpec<NamedBytes, NamedBytes> => ({
    implementations: {
      gzip: compressWith('.gz', gzipAt(6)),
      'gzip-fast': compressWith('.gz', gzipAt(1)),
      brotli: compressWith('.br', brotliAt(6)),
    },
  }));
}
