const BUCKETS_PER_DOUBLING = 32;
const SMALLEST_MS = 0.001;
/** Enough for durations of about 12 days. */
const BUCKETS = 40 * BUCKETS_PER_DOUBLING;

/** A histogram's wire form. `buckets` alternates index and count. */
export interface HistogramData {
  buckets: number[];
  sum: number;
  max: number;
}

/** Durations in buckets that are 2% wide. Histograms from different nodes add up without loss. */
export class Histogram {
  count = 0;
  sum = 0;
  max = 0;
  private readonly counts = new Float64Array(BUCKETS);

  static of(parts: readonly HistogramData[]): Histogram {
    return parts.reduce((all, data) => all.add(data), new Histogram());
  }

  record(ms: number, times = 1): void {
    // Clock error between nodes can make a short duration negative.
    const value = Math.max(ms, SMALLEST_MS);
    const index = Math.floor(Math.log2(value / SMALLEST_MS) * BUCKETS_PER_DOUBLING);
    this.counts[Math.min(index, BUCKETS - 1)]! += times;
    this.count += times;
    this.sum += times * value;
    if (value > this.max) this.max = value;
  }

  /** Adds `data`. With a `sign` of -1, subtracts an earlier copy of the same histogram. */
  add(data: HistogramData, sign: 1 | -1 = 1): this {
    for (let i = 0; i < data.buckets.length; i += 2) {
      const count = sign * data.buckets[i + 1]!;
      this.counts[data.buckets[i]!]! += count;
      this.count += count;
    }
    this.sum += sign * data.sum;
    this.max = Math.max(this.max, data.max);
    return this;
  }

  quantile(fraction: number): number | null {
    if (this.count === 0) return null;
    let remaining = Math.max(1, Math.ceil(fraction * this.count));
    let index = 0;
    while ((remaining -= this.counts[index]!) > 0) index++;
    const edge = fraction === 1 ? 1 : 0.5;
    return Math.min(this.max, SMALLEST_MS * 2 ** ((index + edge) / BUCKETS_PER_DOUBLING));
  }

  percentiles(): Record<'p50' | 'p99' | 'max', number | null> {
    return { p50: this.quantile(0.5), p99: this.quantile(0.99), max: this.quantile(1) };
  }

  toData(): HistogramData {
    const buckets: number[] = [];
    for (let i = 0; i < BUCKETS; i++) if (this.counts[i]) buckets.push(i, this.counts[i]!);
    return { buckets, sum: this.sum, max: this.max };
  }
}
