/** About this many of the latest samples count. */
const MEMORY = 256;
/** With fewer samples than this, the variability is taken to be that of a Poisson process. */
const MIN_SAMPLES = 8;

/** The mean and variance of recent durations, weighted exponentially. */
export class Moments {
  count = 0;
  mean = 0;
  variance = 0;

  add(ms: number): void {
    const weight = 1 / Math.min(++this.count, MEMORY);
    const deviation = ms - this.mean;
    this.mean += weight * deviation;
    this.variance = (1 - weight) * (this.variance + weight * deviation ** 2);
  }
}

/** The squared coefficient of variation of a sum of independent durations. */
export function variabilityOf(...parts: Moments[]): number {
  const known = parts.filter(({ count }) => count >= MIN_SAMPLES);
  const mean = known.reduce((sum, part) => sum + part.mean, 0);
  return mean > 0 ? known.reduce((sum, part) => sum + part.variance, 0) / mean ** 2 : 1;
}
