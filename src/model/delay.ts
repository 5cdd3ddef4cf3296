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

/** By the approximation of Wilson and Hilferty (1931). */
export function medianMs({ leastMs, meanMs, variance }: Delay): number {
  const restMs = meanMs - leastMs;
  return restMs > 0 ? leastMs + restMs * Math.max(0, 1 - variance / restMs ** 2 / 9) ** 3 : meanMs;
}
