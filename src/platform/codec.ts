import { Packr, RESET_BUFFER_MODE, Unpackr } from 'msgpackr';
import { messageOf } from './errors.js';

// msgpackr's records keep a Map apart from an object, and `moreTypes` keeps Sets and typed arrays, so a tuple
// is the same after a link as after a direct call. With no shared `structures`, each message stands alone.
const packr = new Packr({ moreTypes: true, copyBuffers: true, useToJSON: false });

const inPlace = new Unpackr({ moreTypes: true, useRecords: true });

// Buffers are reused and shared here because, while V8 marks a large heap, each new one costs milliseconds.
const MAX_KEPT_BYTES = 16 * 2 ** 20;
let scratch = Buffer.alloc(0);

/** The next encoding overwrites the returned bytes, so the caller must use or copy them at once. */
export function encodeTransient(value: unknown): Buffer {
  // By default msgpackr fills one buffer after another, and they live so long that only a full collection frees them.
  // `useBuffer` cannot prevent that safely, because all users of msgpackr in a process write to the same buffer.
  const bytes = packr.pack(value, RESET_BUFFER_MODE);
  if (bytes.length > MAX_KEPT_BYTES) packr.useBuffer(Buffer.allocUnsafeSlow(Buffer.poolSize));
  return bytes;
}

export function encode(value: unknown): Buffer {
  return Buffer.from(encodeTransient(value));
}

/** Encodes each value separately. The results are slices of one buffer. */
export function encodeEach(values: readonly unknown[]): Buffer[] {
  let length = 0;
  const ends = values.map((value) => {
    const bytes = encodeTransient(value);
    if (length + bytes.length > scratch.length)
      scratch = Buffer.concat([scratch], 2 * (length + bytes.length));
    return (length += bytes.copy(scratch, length));
  });
  const whole = Buffer.from(scratch.subarray(0, length));
  if (scratch.length > MAX_KEPT_BYTES) scratch = Buffer.alloc(0);
  return ends.map((end, i) => whole.subarray(ends[i - 1] ?? 0, end));
}

/** Only for bytes that Freshet wrote, and that a checksum or a signature has verified. */
export function decode<T>(bytes: Uint8Array): T {
  return packr.unpack(bytes) as T;
}

/** As `decode`, but the buffers in the result are slices of `bytes`, and keep all of it alive. */
export function decodeInPlace<T>(bytes: Uint8Array): T {
  return inPlace.unpack(bytes) as T;
}

/** Why a value cannot be encoded, if it cannot. */
export function encodingProblem(value: unknown): string | undefined {
  try {
    encodeTransient(value);
    return undefined;
  } catch (error) {
    return `it cannot be serialised: ${error instanceof RangeError ? 'it is circular or too deep' : messageOf(error)}`;
  }
}
