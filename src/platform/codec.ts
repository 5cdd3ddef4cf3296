import { Packr } from 'msgpackr';
import { messageOf } from './errors.js';

// Records are what keeps a Map apart from an object, and `moreTypes` keeps Sets and typed arrays, so a tuple
// is the same after a link as after a direct call. With no shared `structures`, each message stands alone.
const packr = new Packr({ moreTypes: true, copyBuffers: true, useToJSON: false });

const MAX_KEPT_BYTES = 16 * 2 ** 20;

export function encode(value: unknown): Buffer {
  // Copied out, so that msgpackr's buffer serves again. Else it fills one after another, each as large as the
  // largest so far, and they live long enough that only a full collection frees them.
  const bytes = Buffer.from(packr.pack(value));
  packr.position -= bytes.length;
  if (bytes.length > MAX_KEPT_BYTES) packr.useBuffer(Buffer.allocUnsafeSlow(Buffer.poolSize));
  return bytes;
}

/** Only for bytes that we wrote ourselves, and have checked by a checksum or a signature. */
export function decode<T>(bytes: Uint8Array): T {
  return packr.unpack(bytes) as T;
}

/** Why a value cannot be encoded, if it cannot. */
export function encodingProblem(value: unknown): string | undefined {
  try {
    packr.pack(value);
    return undefined;
  } catch (error) {
    return `it cannot be serialised: ${error instanceof RangeError ? 'it is circular or too deep' : messageOf(error)}`;
  }
}
