import type sharpFunction from 'sharp';

export type SharpFunction = typeof sharpFunction;

/** Formats that cameras send. libvips reads others too, such as SVG, which are unsafe as untrusted input. */
const SIGNATURES = [
  /^\xff\xd8\xff/,
  /^\x89PNG/,
  /^RIFF.{4}WEBP/s,
  /^.{4}ftypavi[fs]/s,
  /^GIF8/,
  /^(II\*\0|MM\0\*)/,
];

export function isFrameFormat(bytes: Uint8Array): boolean {
  const start = String.fromCharCode(...bytes.subarray(0, 12));
  return SIGNATURES.some((signature) => signature.test(start));
}

export async function loadSharp(): Promise<SharpFunction> {
  const { default: sharp } = await import('sharp');
  // Frames run side by side, so more threads for each would only add CPU time. The cache is off, since no frame repeats.
  sharp.concurrency(1);
  sharp.cache(false);
  return sharp;
}
