import type FFT from 'fft.js';
import { declarePart, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { map } from 'rxjs';
import { Periodogram } from './periodogram.js';
import { levelsOf, MAX_SAMPLES, type SampleBlock } from './sample-block.js';

const MIN_SAMPLES = 8;
/** Under Hann's window, nearly all of a tone's power is within this many unpadded bins of it. */
const LOBE_BINS = 2;

const band = z
  .tuple([z.number().min(0), z.number()])
  .refine(([from, to]) => from < to, 'expected [from, to], rising');

export const declaration = declarePart({
  name: 'spectrum',
  summary: 'Reduces a block of samples to its RMS, its strongest tone and the energy in each band.',
  options: z.strictObject({
    bands: z
      .record(z.string(), band)
      .default({})
      .describe('Named ranges in Hz, each `[from, to]` without `to` itself.'),
  }),
});

export interface Spectrum {
  sensor: string;
  time: number;
  /** Around the mean. */
  rms: number;
  /** The strongest tone. Both are 0 for a flat signal. */
  peakHz: number;
  peakAmplitude: number;
  /** Each band's mean square, in the samples' unit squared. */
  bands: Record<string, number>;
  fields?: Record<string, string>;
}

type Bands = [name: string, range: [number, number]][];

let Transform: typeof FFT;

async function load(): Promise<void> {
  Transform = (await import('fft.js')).default;
}

export function spectrum(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<SampleBlock, Spectrum> => ({
    implementations: { fft: { load, build: () => map(analyser(Object.entries(o.bands))) } },
  }));
}

function analyser(bands: Bands): (block: SampleBlock) => Spectrum {
  let periodogram: Periodogram | undefined;
  return ({ sensor, time, rateHz, samples, fields }) => {
    const { mean, rms } = levelsOf(samples);
    const { length } = samples;
    if (length < MIN_SAMPLES || length > MAX_SAMPLES) {
      throw new Error(`a spectrum needs ${MIN_SAMPLES} to ${MAX_SAMPLES} samples, but got ${length}`);
    }
    if (!(rateHz > 0)) throw new Error('"rateHz" is not a positive number');
    if (periodogram?.length !== length) periodogram = new Periodogram(Transform, length);

    const power = periodogram.of(samples, mean);
    const binHz = rateHz / periodogram.size;
    const peak = peakBin(power);
    const lobe = (LOBE_BINS * periodogram.size) / length;
    return {
      sensor,
      time,
      rms,
      peakHz: peak * binHz,
      peakAmplitude: Math.sqrt(2 * powerBetween(power, peak - lobe, peak + lobe)),
      bands: Object.fromEntries(
        bands.map(([name, [from, to]]) => [name, powerBetween(power, from / binHz, to / binHz)]),
      ),
      ...(fields && { fields }),
    };
  };
}

/** The strongest bin, with a fraction: the top of a parabola through the logarithms around it. */
function peakBin(power: Float64Array): number {
  let top = 1;
  for (let bin = 2; bin < power.length; bin++) if (power[bin]! > power[top]!) top = bin;
  if (power[top] === 0) return 0;
  const logAt = (bin: number): number => Math.log(power[bin] ?? 0);
  const [left, middle, right] = [logAt(top - 1), logAt(top), logAt(top + 1)];
  const shift = (left - right) / (2 * (left - 2 * middle + right));
  return Math.abs(shift) < 1 ? top + shift : top;
}

function powerBetween(power: Float64Array, fromBin: number, toBin: number): number {
  const end = Math.min(toBin, power.length);
  let sum = 0;
  for (let bin = Math.max(0, Math.ceil(fromBin)); bin < end; bin++) sum += power[bin]!;
  return sum;
}
