import { sum } from '../../platform/collections.js';

const KEPT = 60;
/** A shift shows in this many of the latest samples. One alone may be a pause or a burst. */
const SHIFT_SAMPLES = { min: 2, max: 8 };
/** In standard deviations: further than chance goes. */
const FAR = 4;
/** The standard deviation is taken to be at least this share of the level. */
const MIN_NOISE = 0.03;
/** The standard deviation of normal samples, over their median distance from the median. */
const MAD_SCALE = 1.4826;

const medianOf = (values: number[]): number => values.toSorted((a, b) => a - b)[(values.length - 1) >> 1]!;

/**
 * A noisy measurement that holds steady between shifts. Its value is the mean since the last shift, without outliers.
 * Near capacity, a queue magnifies an error in a rate or a cost tenfold, so a short average would not do.
 */
export class Level {
  value = 0;
  /** Every sample so far. */
  count = 0;
  private samples: number[] = [];

  add(sample: number): void {
    this.count++;
    if (this.samples.push(sample) > KEPT) this.samples.shift();
    const { samples } = this;
    const median = medianOf(samples);
    const noise = Math.max(
      MIN_NOISE * median,
      MAD_SCALE * medianOf(samples.map((x) => Math.abs(x - median))),
    );
    let usual = samples.filter((x) => Math.abs(x - median) <= FAR * noise);
    for (let n = SHIFT_SAMPLES.min; n <= SHIFT_SAMPLES.max && 2 * n < samples.length; n++) {
      const distances = samples.slice(-n).map((x) => (x - median) * Math.sign(sample - median));
      if (Math.min(...distances) <= 0 || medianOf(distances) <= (FAR * noise) / Math.sqrt(n)) continue;
      usual = this.samples = samples.slice(-n);
      break;
    }
    this.value = sum(usual, (x) => x) / usual.length;
  }
}
