// Times that vary from tuple to tuple. Each is a fixed part and a gamma-distributed rest, so that they can be added.
import { sum } from '../platform/collections.js';

export interface Delay {
  leastMs: number;
  meanMs: number;
  /** In ms². */
  variance: number;
}

export const fixedDelay = (ms: number): Delay => ({ leastMs: ms, meanMs: ms, variance: 0 });

/** `variability` is the squared coefficient of variation: 0 for a constant, and 1 for an exponential time. */
export const variableDelay = (meanMs: number, variability: number): Delay => ({
  leastMs: meanMs * Math.max(0, 1 - Math.sqrt(variability)),
  meanMs,
  variance: meanMs ** 2 * variability,
});

/** Independent delays, one after another. */
export const inSeries = (...delays: Delay[]): Delay => ({
  leastMs: sum(delays, ({ leastMs }) => leastMs),
  meanMs: sum(delays, ({ meanMs }) => meanMs),
  variance: sum(delays, ({ variance }) => variance),
});

/** Two delays, one after the other, that tend to be long together. */
export function correlated(a: Delay, b: Delay, correlation: number): Delay {
  const both = inSeries(a, b);
  return { ...both, variance: both.variance + 2 * correlation * Math.sqrt(a.variance * b.variance) };
}

/** Each tuple meets one of the delays. The shares add up to 1. */
export function mixtureOf(parts: readonly { delay: Delay; share: number }[]): Delay {
  const meanMs = sum(parts, ({ delay, share }) => share * delay.meanMs);
  return {
    leastMs: parts.reduce((least, { delay }) => Math.min(least, delay.leastMs), meanMs),
    meanMs,
    variance: sum(parts, ({ delay, share }) => share * (delay.variance + (delay.meanMs - meanMs) ** 2)),
  };
}

export const medianMs = (delay: Delay): number => quantileMs(delay, 0);

/** The 95th percentile, or the mean if rare long waits make that higher. */
export const tailMs = (delay: Delay): number => Math.max(delay.meanMs, quantileMs(delay, 1.645));

/** The quantile that is at `z` in a standard normal distribution, by the approximation of Wilson and Hilferty (1931). */
function quantileMs({ leastMs, meanMs, variance }: Delay, z: number): number {
  const restMs = meanMs - leastMs;
  if (restMs <= 0) return meanMs;
  const spread = Math.sqrt(variance) / restMs / 3;
  return leastMs + restMs * Math.max(0, 1 - spread ** 2 + z * spread) ** 3;
}
