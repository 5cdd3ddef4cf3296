/** Evenly spaced samples of one channel. */
export interface SampleBlock {
  sensor: string;
  time: number;
  rateHz: number;
  samples: Float32Array;
  fields?: Record<string, string>;
}

export const MAX_SAMPLES = 2 ** 20;

/** The mean, and the root mean square around it. */
export function levelsOf(samples: Float32Array): { mean: number; rms: number } {
  if (!(samples?.length > 0)) throw new Error('the block has no samples');
  let sum = 0;
  for (let i = 0; i < samples.length; i++) sum += samples[i]!;
  if (!Number.isFinite(sum)) throw new Error('a sample is not a finite number');
  const mean = sum / samples.length;
  let squares = 0;
  for (let i = 0; i < samples.length; i++) squares += (samples[i]! - mean) ** 2;
  return { mean, rms: Math.sqrt(squares / samples.length) };
}
