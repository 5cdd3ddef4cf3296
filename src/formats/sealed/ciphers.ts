// Authenticated ciphers behind one interface. Each call gets a secret that is never used again.
import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  timingSafeEqual,
  type CipherGCMTypes,
} from 'node:crypto';

/** What a sealed file's header can name. */
export type Algorithm = 'aes-256-gcm' | 'chacha20-poly1305' | 'blowfish-cbc-hmac-sha256';

export const SECRET_BYTES = 64;
const TAG_BYTES = 16;

export interface Cipher {
  /** Gives the ciphertext, then a tag that covers it and `header`. */
  encrypt(secret: Uint8Array, header: Uint8Array, plain: Uint8Array): Uint8Array[];
  /** Gives `undefined` if the tag does not match. */
  decrypt(secret: Uint8Array, header: Uint8Array, body: Uint8Array): Uint8Array | undefined;
}

const keyOf = (secret: Uint8Array) => secret.subarray(0, 32);
const nonceOf = (secret: Uint8Array) => secret.subarray(32, 44);

function splitTag(body: Uint8Array): [ciphertext: Uint8Array, tag: Uint8Array] {
  return [body.subarray(0, -TAG_BYTES), body.subarray(-TAG_BYTES)];
}

export function nativeCipher(algorithm: 'aes-256-gcm' | 'chacha20-poly1305'): Cipher {
  // Node's types list the two apart, though they are called alike.
  const name = algorithm as CipherGCMTypes;
  const options = { authTagLength: TAG_BYTES };
  return {
    encrypt(secret, header, plain) {
      const cipher = createCipheriv(name, keyOf(secret), nonceOf(secret), options).setAAD(header);
      return [cipher.update(plain), cipher.final(), cipher.getAuthTag()];
    },
    decrypt(secret, header, body) {
      const [ciphertext, tag] = splitTag(body);
      try {
        const decipher = createDecipheriv(name, keyOf(secret), nonceOf(secret), options);
        decipher.setAAD(header).setAuthTag(tag);
        return Buffer.concat([decipher.update(ciphertext), decipher.final()]);
      } catch {
        return undefined;
      }
    },
  };
}

/** AES-256-GCM in JavaScript. Its output is byte for byte that of the native cipher. */
export async function forgeCipher(): Promise<Cipher> {
  const { default: forge } = await import('node-forge');
  const toForge = (bytes: Uint8Array) => Buffer.from(bytes).toString('latin1');
  const fromForge = (bytes: { getBytes(): string }) => Buffer.from(bytes.getBytes(), 'latin1');
  return {
    encrypt(secret, header, plain) {
      const cipher = forge.cipher.createCipher('AES-GCM', toForge(keyOf(secret)));
      cipher.start({ iv: toForge(nonceOf(secret)), additionalData: toForge(header) });
      cipher.update(forge.util.createBuffer(toForge(plain)));
      cipher.finish();
      return [fromForge(cipher.output), fromForge(cipher.mode.tag)];
    },
    decrypt(secret, header, body) {
      if (body.length < TAG_BYTES) return undefined;
      const [ciphertext, tag] = splitTag(body);
      const decipher = forge.cipher.createDecipher('AES-GCM', toForge(keyOf(secret)));
      decipher.start({
        iv: toForge(nonceOf(secret)),
        additionalData: toForge(header),
        tag: forge.util.createBuffer(toForge(tag)),
      });
      decipher.update(forge.util.createBuffer(toForge(ciphertext)));
      return decipher.finish() ? fromForge(decipher.output) : undefined;
    },
  };
}

/** Blowfish authenticates nothing by itself, so this encrypts and then adds a MAC, under separate keys. */
export async function blowfishCipher(): Promise<Cipher> {
  const { Blowfish } = await import('egoroof-blowfish');
  function cipherFor(secret: Uint8Array) {
    const cipher = new Blowfish(secret.subarray(32, 56), Blowfish.MODE.CBC, Blowfish.PADDING.PKCS5);
    cipher.setIv(secret.subarray(56, 64));
    return cipher;
  }
  // A header states its own length, so no byte can pass between it and the ciphertext unnoticed.
  const tagOf = (secret: Uint8Array, header: Uint8Array, ciphertext: Uint8Array) =>
    createHmac('sha256', keyOf(secret)).update(header).update(ciphertext).digest().subarray(0, TAG_BYTES);
  return {
    encrypt(secret, header, plain) {
      const ciphertext = cipherFor(secret).encode(plain);
      return [ciphertext, tagOf(secret, header, ciphertext)];
    },
    decrypt(secret, header, body) {
      const [ciphertext, tag] = splitTag(body);
      if (tag.length < TAG_BYTES || !timingSafeEqual(tag, tagOf(secret, header, ciphertext)))
        return undefined;
      return cipherFor(secret).decode(ciphertext, Blowfish.TYPE.UINT8_ARRAY);
    },
  };
}
