// The sealed format, which docs/sealing.md lays out: a header, the ciphertext, and a tag that covers both.
// Each file's key and nonce derive from a random salt of 192 bits. So no counter has to be shared between
// instances or to survive a restart, and a nonce still never repeats.
import { createHmac, hkdfSync, randomBytes } from 'node:crypto';
import type { NamedBytes } from '../file-names.js';
import { blowfishCipher, nativeCipher, SECRET_BYTES, type Algorithm, type Cipher } from './ciphers.js';

const MAGIC = Buffer.from('FRSEAL');
const VERSION = 1;
const KEY_ID_BYTES = 4;
const SALT_BYTES = 24;
const MAX_NAME_BYTES = 1024;

/** Bytes that cannot be opened. The message completes "cannot open FILE: ". */
export class CannotOpen extends Error {}

/** What a cipher needs to seal one file, whose bytes are `header` and then the cipher's output. */
export interface Envelope {
  header: Uint8Array;
  secret: Uint8Array;
}

const OPENERS: Record<Algorithm, () => Cipher | Promise<Cipher>> = {
  'aes-256-gcm': () => nativeCipher('aes-256-gcm'),
  'chacha20-poly1305': () => nativeCipher('chacha20-poly1305'),
  'blowfish-cbc-hmac-sha256': blowfishCipher,
};

/** Tells a wrong key from a damaged file. */
function keyIdOf(key: Uint8Array): Buffer {
  return createHmac('sha256', key).update('freshet key id').digest().subarray(0, KEY_ID_BYTES);
}

function secretFor(key: Uint8Array, salt: Uint8Array, algorithm: string): Uint8Array {
  return new Uint8Array(hkdfSync('sha256', key, salt, `freshet seal ${VERSION} ${algorithm}`, SECRET_BYTES));
}

function withLength(text: string): Buffer {
  const bytes = Buffer.from(text);
  return Buffer.concat([Uint8Array.of(bytes.length >> 8, bytes.length), bytes]);
}

export function newEnvelope(key: Uint8Array, algorithm: Algorithm, name: string): Envelope {
  if (Buffer.byteLength(name) > MAX_NAME_BYTES)
    throw new Error(`the name is over ${MAX_NAME_BYTES} bytes long`);
  const salt = randomBytes(SALT_BYTES);
  const fields = [MAGIC, Uint8Array.of(VERSION), keyIdOf(key), salt, withLength(algorithm), withLength(name)];
  return { header: Buffer.concat(fields), secret: secretFor(key, salt, algorithm) };
}

function readHeader(sealed: Uint8Array) {
  if (!MAGIC.equals(sealed.subarray(0, MAGIC.length)))
    throw new CannotOpen('it is not a file that Freshet sealed');
  let length = MAGIC.length;
  function take(count: number): Buffer {
    if (length + count > sealed.length) throw new CannotOpen('it is cut short, or its header is damaged');
    return Buffer.from(sealed.subarray(length, (length += count)));
  }
  const takeText = () => take(take(2).readUInt16BE()).toString();

  const version = take(1).readUInt8();
  if (version !== VERSION) {
    throw new CannotOpen(`it is damaged, or its format (version ${version}) needs a newer Freshet`);
  }
  return {
    keyId: take(KEY_ID_BYTES),
    salt: take(SALT_BYTES),
    algorithm: takeText(),
    name: takeText(),
    length,
  };
}

/** Gives the file that was sealed, only if every byte is as it was written. */
export async function unseal(
  key: Uint8Array,
  sealed: Uint8Array,
): Promise<NamedBytes & { algorithm: string }> {
  const { keyId, salt, algorithm, name, length } = readHeader(sealed);
  if (!keyId.equals(keyIdOf(key)))
    throw new CannotOpen('it was sealed with another key, or its header is damaged');
  if (!Object.hasOwn(OPENERS, algorithm))
    throw new CannotOpen('it is damaged, or its cipher needs a newer Freshet');
  const cipher = await OPENERS[algorithm as Algorithm]();
  const bytes = cipher.decrypt(
    secretFor(key, salt, algorithm),
    sealed.subarray(0, length),
    sealed.subarray(length),
  );
  if (!bytes) throw new CannotOpen('it was changed or cut short after it was sealed');
  return { name, bytes, algorithm };
}
