import { declarePart, z, type Implementation, type OperatorSpec, type OptionsOf } from 'freshet';
import { type Algorithm, nativeCipher, newEnvelope } from 'freshet/formats';
import { map } from 'rxjs';
import type { NamedBytes } from '../reading.js';
import { checkSize, MIB } from './limits.js';
import { loadOffThread, offThread } from './off-thread.js';

const MAX_BYTES = 64 * MIB;

export const declaration = declarePart({
  name: 'encrypt',
  summary:
    'Seals a file of up to 64 MiB with an authenticated cipher, for `freshet open`. Adds `.sealed` to its name.',
  options: z.strictObject({
    ciphers: z
      .array(z.enum(['aes', 'chacha20', 'aes-forge', 'blowfish']))
      .min(1)
      .default(['aes', 'chacha20', 'aes-forge'])
      .describe('The implementations that a node may choose from. It starts with the first.'),
  }),
});

type Sealer = Implementation<NamedBytes, NamedBytes>;

function sealedFile(name: string, header: Uint8Array, body: Uint8Array[]): NamedBytes {
  return { name: `${name}.sealed`, bytes: Buffer.concat([header, ...body]) };
}

function native(algorithm: Parameters<typeof nativeCipher>[0]): Sealer {
  const cipher = nativeCipher(algorithm);
  return {
    build: (ctx) =>
      map((file) => {
        checkSize(file, MAX_BYTES);
        const { header, secret } = newEnvelope(ctx.sealKey, algorithm, file.name);
        return sealedFile(file.name, header, cipher.encrypt(secret, header, file.bytes));
      }),
  };
}

function inJavaScript(job: 'forge' | 'blowfish', algorithm: Algorithm): Sealer {
  return {
    load: () => loadOffThread(job),
    build: (ctx) =>
      ctx.async(
        async (file, { signal }) => {
          checkSize(file, MAX_BYTES);
          const { header, secret } = newEnvelope(ctx.sealKey, algorithm, file.name);
          return sealedFile(file.name, header, await offThread(job, [secret, header, file.bytes], signal));
        },
        { concurrency: 2, timeoutMs: 300_000 },
      ),
  };
}

const SEALERS = {
  aes: native('aes-256-gcm'),
  chacha20: native('chacha20-poly1305'),
  'aes-forge': inJavaScript('forge', 'aes-256-gcm'),
  blowfish: inJavaScript('blowfish', 'blowfish-cbc-hmac-sha256'),
};

export function encrypt(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ ciphers }): OperatorSpec<NamedBytes, NamedBytes> => ({
    implementations: Object.fromEntries(ciphers.map((name) => [name, SEALERS[name]])),
  }));
}
