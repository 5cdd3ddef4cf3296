// Devices send decimal numbers, and binary arithmetic adds digits to them: 100.3 - 100.1 is 0.20000000000000284.

/** The digits after the point in a number's shortest form. */
export function decimalsOf(value: number): number {
  if (Number.isInteger(value)) return 0;
  const [digits, exponent] = value.toExponential().split('e');
  return (digits!.split('.')[1]?.length ?? 0) - Number(exponent);
}

/** `toFixed` takes no more. */
const MAX_DECIMALS = 100;

export function roundTo(decimals: number, value: number): number {
  return Number(value.toFixed(Math.min(decimals, MAX_DECIMALS)));
}

/** A sum with no more decimals than its terms have. */
export function decimalSum(a: number, b: number): number {
  const decimals = Math.max(decimalsOf(a), decimalsOf(b));
  return decimals === 0 ? a + b : roundTo(decimals, a + b);
}
