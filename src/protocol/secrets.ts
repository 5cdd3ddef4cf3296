// Messages are signed but not encrypted, so the one secret that travels in them is wrapped.
import { createCipheriv, createDecipheriv, hkdfSync } from 'node:crypto';

/** RFC 3394 key wrapping. It is deterministic, so an unchanged job stays equal to itself. */
const ALGORITHM = 'id-aes256-wrap';
const DEFAULT_IV = Buffer.alloc(8, 0xa6);

const wrappingKey = (clusterKey: Uint8Array): Buffer =>
  Buffer.from(hkdfSync('sha256', clusterKey, '', 'freshet key wrap', 32));

export function wrapKey(clusterKey: Uint8Array, secret: Uint8Array): Buffer {
  const cipher = createCipheriv(ALGORITHM, wrappingKey(clusterKey), DEFAULT_IV);
  return Buffer.concat([cipher.update(secret), cipher.final()]);
}

export function unwrapKey(clusterKey: Uint8Array, wrapped: Uint8Array): Buffer {
  const decipher = createDecipheriv(ALGORITHM, wrappingKey(clusterKey), DEFAULT_IV);
  return Buffer.concat([decipher.update(wrapped), decipher.final()]);
}
