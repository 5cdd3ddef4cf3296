import { createRequire } from 'node:module';

/** Interleaved 8-bit samples. */
export interface Pixels {
  data: Uint8Array;
  width: number;
  height: number;
  channels: number;
}

interface FrameInfo {
  width: number;
  height: number;
  componentCount: number;
  bitsPerSample: number;
  isSigned: boolean;
}

/** The part of the WASM module that is used here. It ships no types. */
interface OpenJpeg {
  J2KEncoder: new () => {
    getDecodedBuffer(frame: FrameInfo): Uint8Array;
    getEncodedBuffer(): Uint8Array;
    encode(): void;
    delete(): void;
  };
}

/** Gives a lossless encoder, whose output is a bare codestream (`.j2k`). */
export async function jpeg2000Encoder(): Promise<(pixels: Pixels) => Uint8Array> {
  const instantiate = createRequire(import.meta.url)('@cornerstonejs/codec-openjpeg/wasmjs') as (
    settings: object,
  ) => Promise<OpenJpeg>;
  const { J2KEncoder } = await instantiate({ print() {}, printErr() {} });

  return ({ data, width, height, channels }) => {
    const encoder = new J2KEncoder();
    try {
      encoder
        .getDecodedBuffer({ width, height, componentCount: channels, bitsPerSample: 8, isSigned: false })
        .set(data);
      encoder.encode();
      // Copied out of the module's memory.
      return encoder.getEncodedBuffer().slice();
    } finally {
      encoder.delete();
    }
  };
}
