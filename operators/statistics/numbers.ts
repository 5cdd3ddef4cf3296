import type { NumericReading } from '../reading.js';

/** One NaN in a running sum would spoil every later result, so it must never reach the state. */
export function numberOf({ name, value }: NumericReading): number {
  if (Number.isFinite(value)) return value;
  throw new Error(`the value of "${name}" is not a finite number`);
}

export function withoutOverflow(result: number): number {
  if (Number.isFinite(result)) return result;
  throw new Error('the value is too large to calculate with');
}

/** Divides before it adds, so that it cannot overflow. */
export function meanOf(values: readonly number[]): number {
  let mean = 0;
  for (const value of values) mean += value / values.length;
  return mean;
}

/** Appends `value`, and keeps only the last `size`. */
export function slide(window: number[], value: number, size: number): void {
  window.push(value);
  while (window.length > size) window.shift();
}
