import { declarePart, Rejection, z, type Implementation, type OperatorSpec, type OptionsOf } from 'freshet';
import { splitExtension, uniqueStem } from 'freshet/formats';
import type { Sharp } from 'sharp';
import type { Message, NamedBytes } from '../reading.js';
import { checkSize, MIB } from './limits.js';
import { loadOffThread, offThread } from './off-thread.js';
import { isFrameFormat, loadSharp, type SharpFunction } from './sharp.js';

/** From best to worst. */
const QUALITIES = ['high', 'medium', 'low', 'lowest'] as const;
/** For each level below the best. It outweighs any gain in speed, so quality drops only when a better one does not fit. */
const LEVEL_PENALTY_MS = 10_000;

export const declaration = declarePart({
  name: 'compressImage',
  summary:
    'Encodes a JPEG, PNG, WebP, AVIF, GIF or TIFF frame with the codec and quality that suit the CPU and the link.',
  options: z.strictObject({
    codecs: z
      .array(z.enum(['jpeg', 'webp', 'avif', 'jpeg2000']))
      .min(1)
      .default(['jpeg', 'webp', 'avif'])
      .describe('The codecs that a node may choose from. It starts with the first.'),
    minQuality: z
      .enum(QUALITIES)
      .default('high')
      .describe(
        'The lowest [quality](selection.md#quality-that-follows-the-link) to use when no better one fits.',
      ),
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

type Quality = Options['minQuality'];

export interface CompressedImage extends NamedBytes {
  /** The level that made the image. Below `high`, the name has it too, as in `yard.low.webp`. */
  quality: Quality;
}

interface Codec {
  extension: string;
  /** The encoder's setting for each of `QUALITIES` that it offers. */
  settings: number[];
  load?: () => Promise<unknown>;
  encode: (image: Sharp, setting: number, signal: AbortSignal) => Promise<Uint8Array>;
}

// Each lossy codec's best level is sharp's default quality. All use the least effort.
const CODECS: Record<Options['codecs'][number], Codec> = {
  jpeg: {
    extension: '.jpg',
    settings: [80, 60, 40, 20],
    encode: (image, quality) => image.jpeg({ quality, optimiseCoding: false }).toBuffer(),
  },
  webp: {
    extension: '.webp',
    settings: [80, 60, 40, 20],
    encode: (image, quality) => image.webp({ quality, effort: 0 }).toBuffer(),
  },
  avif: {
    extension: '.avif',
    settings: [50, 38, 25, 13],
    encode: (image, quality) => image.avif({ quality, effort: 0, chromaSubsampling: '4:2:0' }).toBuffer(),
  },
  jpeg2000: {
    extension: '.j2k',
    settings: [100],
    load: () => loadOffThread('jpeg2000'),
    async encode(image, _lossless, signal) {
      const { data, info } = await image.removeAlpha().raw().toBuffer({ resolveWithObject: true });
      return offThread('jpeg2000', [{ data, ...info }], signal);
    },
  },
};

let sharp: SharpFunction;

async function transcode(
  bytes: Uint8Array,
  maxPixels: number,
  encode: (image: Sharp) => Promise<Uint8Array>,
) {
  if (!isFrameFormat(bytes)) throw new Rejection('not a JPEG, PNG, WebP, AVIF, GIF or TIFF image');
  try {
    // The output has no EXIF, so the rotation that EXIF asks for is applied.
    const image = sharp(bytes, { limitInputPixels: maxPixels, failOn: 'warning', autoOrient: true });
    return await encode(image);
  } catch (error) {
    const [cause = ''] = (error as Error).message.split('\n');
    throw new Rejection(
      cause.includes('pixel limit') ? `the image has over ${maxPixels} pixels` : `unusable image: ${cause}`,
    );
  }
}

function implementation(
  codec: Codec,
  level: number,
  { maxBytes, maxPixels }: Options,
): Implementation<Frame, CompressedImage> {
  const [quality, setting] = [QUALITIES[level]!, codec.settings[level]!];
  const extension = level === 0 ? codec.extension : `.${quality}${codec.extension}`;
  return {
    penaltyMs: level * LEVEL_PENALTY_MS,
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
          const encoded = await transcode(bytes, maxPixels, (image) => codec.encode(image, setting, signal));
          return { name: name + extension, bytes: encoded, quality };
        },
        { concurrency: 2, timeoutMs: 300_000 },
      ),
  };
}

export function compressImage(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Frame, CompressedImage> => {
    const implementations: Record<string, Implementation<Frame, CompressedImage>> = {};
    for (let level = 0; level <= QUALITIES.indexOf(o.minQuality); level++) {
      for (const name of o.codecs.filter((codec) => level < CODECS[codec].settings.length))
        implementations[level === 0 ? name : `${name}-${QUALITIES[level]}`] = implementation(
          CODECS[name],
          level,
          o,
        );
    }
    return { implementations };
  });
}
