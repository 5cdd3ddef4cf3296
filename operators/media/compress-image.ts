import { declarePart, Rejection, z, type Implementation, type OperatorSpec, type OptionsOf } from 'freshet';
import { splitExtension, uniqueStem } from 'freshet/formats';
import type { Sharp } from 'sharp';
import type { Message, NamedBytes } from '../reading.js';
import { checkSize, MIB } from './limits.js';
import { loadOffThread, offThread } from './off-thread.js';
import { isFrameFormat, loadSharp, type SharpFunction } from './sharp.js';

export const declaration = declarePart({
  name: 'compressImage',
  summary:
    'Encodes a JPEG, PNG, WebP, AVIF, GIF or TIFF frame with the codec that suits the CPU and the uplink.',
  options: z.strictObject({
    codecs: z
      .array(z.enum(['jpeg', 'webp', 'avif', 'jpeg2000']))
      .min(1)
      .default(['jpeg', 'webp', 'avif'])
      .describe('The implementations that a node may choose from. It starts with the first.'),
    maxPixels: z.int().min(1).default(50_000_000).describe('A frame with more pixels is rejected undecoded.'),
    maxBytes: z
      .int()
      .min(1)
      .default(32 * MIB)
      .describe('A larger frame is rejected.'),
  }),
});

type Options = z.output<typeof declaration.options>;
type Frame = Message | NamedBytes;

interface Codec {
  extension: string;
  load?: () => Promise<unknown>;
  encode: (image: Sharp, signal: AbortSignal) => Promise<Uint8Array>;
}

// Each lossy codec has sharp's default quality, and its least effort.
const CODECS: Record<Options['codecs'][number], Codec> = {
  jpeg: { extension: '.jpg', encode: (image) => image.jpeg({ optimiseCoding: false }).toBuffer() },
  webp: { extension: '.webp', encode: (image) => image.webp({ effort: 0 }).toBuffer() },
  avif: {
    extension: '.avif',
    encode: (image) => image.avif({ effort: 0, chromaSubsampling: '4:2:0' }).toBuffer(),
  },
  jpeg2000: {
    extension: '.j2k',
    load: () => loadOffThread('jpeg2000'),
    async encode(image, signal) {
      const { data, info } = await image.removeAlpha().raw().toBuffer({ resolveWithObject: true });
      return offThread('jpeg2000', [{ data, ...info }], signal);
    },
  },
};

let sharp: SharpFunction;

async function transcode(bytes: Uint8Array, codec: Codec, maxPixels: number, signal: AbortSignal) {
  if (!isFrameFormat(bytes)) throw new Rejection('not a JPEG, PNG, WebP, AVIF, GIF or TIFF image');
  try {
    // The output has no EXIF, so the rotation that EXIF asks for is applied.
    const image = sharp(bytes, { limitInputPixels: maxPixels, failOn: 'warning', autoOrient: true });
    return await codec.encode(image, signal);
  } catch (error) {
    const [cause = ''] = (error as Error).message.split('\n');
    throw new Rejection(
      cause.includes('pixel limit') ? `the image has over ${maxPixels} pixels` : `unusable image: ${cause}`,
    );
  }
}

function implementation(codec: Codec, { maxBytes, maxPixels }: Options): Implementation<Frame, NamedBytes> {
  return {
    async load() {
      sharp = await loadSharp();
      await codec.load?.();
    },
    build: (ctx) =>
      ctx.async(
        async (frame, { now, id, signal }) => {
          const { name, bytes } =
            'payload' in frame
              ? { name: uniqueStem(frame.topic, now, id), bytes: frame.payload }
              : { name: splitExtension(frame.name)[0], bytes: frame.bytes };
          checkSize({ name, bytes }, maxBytes);
          return { name: name + codec.extension, bytes: await transcode(bytes, codec, maxPixels, signal) };
        },
        { concurrency: 2, timeoutMs: 300_000 },
      ),
  };
}

export function compressImage(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Frame, NamedBytes> => ({
    implementations: Object.fromEntries(o.codecs.map((name) => [name, implementation(CODECS[name], o)])),
  }));
}
