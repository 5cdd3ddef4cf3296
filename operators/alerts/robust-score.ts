// A z-score from the median and a quantile of the deviations from it, so that outliers in the baseline move neither.
import { decimalsOf } from '../statistics/decimals.js';

export interface Score {
  /** The distance from `expected`, in robust standard deviations. It is negative below. */
  score: number;
  /** The median of the baseline. */
  expected: number;
}

/** Three quarters of a normal distribution lie within 1.15 standard deviations. The median deviation would be noisier. */
const SPREAD = { quantile: 0.75, deviations: 1.1503 };
/** Once this share of the values is off the median, their steps are the sensor's, and not outliers. */
const FLICKER_SHARE = 0.05;
/** A constant signal is assumed to move in steps of at least this share of its level. */
const LEAST_RELATIVE_STEP = 0.01;
/** Digits beyond these are taken for rounding errors, such as those in the mean of equal values. */
const SIGNIFICANT_DIGITS = 12;
/** Converters count in binary fractions, such as sixteenths of a degree. */
const BINARY_STEPS = [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16];

export function robustScore(value: number, baseline: readonly number[], resolution?: number): Score {
  const sorted = Float64Array.from(baseline).sort();
  const expected = sorted[sorted.length >> 1]!;
  const deviations = sorted.map((other) => deviationOf(other, expected)).sort();
  const spread = deviations[Math.floor(SPREAD.quantile * (sorted.length - 1))]! / SPREAD.deviations;
  // A constant or quantised signal has no spread, and its next step would score infinity.
  const step = resolution ?? (spread > 0 ? 0 : stepOf(expected, deviations));
  return { score: (value - expected) / Math.max(spread, step / 2), expected };
}

function deviationOf(value: number, level: number): number {
  const deviation = Math.abs(value - level);
  return deviation > Math.abs(level) / 10 ** SIGNIFICANT_DIGITS ? deviation : 0;
}

/** Estimates the step of a signal that mostly stays at its median. */
function stepOf(median: number, deviations: Float64Array): number {
  const moves = deviations.filter((deviation) => deviation > 0);
  const smallest = moves[0] ?? Infinity;
  if (moves.length >= Math.max(2, FLICKER_SHARE * deviations.length)) return smallest;
  const level = Number(median.toPrecision(SIGNIFICANT_DIGITS));
  const written = BINARY_STEPS.find((step) => level % step === 0) ?? 10 ** -decimalsOf(level);
  return Math.min(smallest, Math.max(written, LEAST_RELATIVE_STEP * Math.abs(level)));
}
