import type FFT from 'fft.js';

/** The power at each frequency, for blocks of one length. It reuses its buffers. */
export class Periodogram {
  /** The transform's size: the block is padded with zeros to a power of two. */
  readonly size: number;
  private readonly fft: FFT;
  private readonly taper: Float64Array;
  private readonly input: Float64Array;
  private readonly output: Float64Array;
  private readonly power: Float64Array;
  private readonly scale: number;

  constructor(
    Transform: typeof FFT,
    readonly length: number,
  ) {
    this.size = 2 ** Math.ceil(Math.log2(length));
    this.fft = new Transform(this.size);
    // Hann's window, so that a tone between two bins does not leak across the spectrum.
    this.taper = Float64Array.from({ length }, (_, i) => Math.sin((Math.PI * i) / length) ** 2);
    this.input = new Float64Array(this.size);
    this.output = new Float64Array(2 * this.size);
    this.power = new Float64Array(this.size / 2 + 1);
    this.scale = 2 / (this.size * this.taper.reduce((sum, weight) => sum + weight ** 2, 0));
  }

  /** Bins from 0 Hz to half the sample rate, which add up to the mean square. Valid until the next call. */
  of(samples: Float32Array, mean: number): Float64Array {
    const { input, output, power, taper, scale } = this;
    for (let i = 0; i < this.length; i++) input[i] = (samples[i]! - mean) * taper[i]!;
    this.fft.realTransform(output, input);
    for (let bin = 0; bin < power.length; bin++) {
      power[bin] = scale * (output[2 * bin]! ** 2 + output[2 * bin + 1]! ** 2);
    }
    // The two ends have no mirror image to count.
    power[0]! /= 2;
    power[power.length - 1]! /= 2;
    return power;
  }
}
