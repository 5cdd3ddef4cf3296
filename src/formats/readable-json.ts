/** A replacer for `JSON.stringify` that spells out what JSON would lose or refuse. */
export function spellOut(this: Record<string, unknown>, name: string, value: unknown): unknown {
  const given = this[name];
  if (given instanceof Uint8Array) return Buffer.from(given).toString('base64');
  if (given instanceof Map || given instanceof Set) return [...given];
  if (ArrayBuffer.isView(given)) return Array.from(given as Float64Array);
  if (typeof given === 'bigint' || (typeof given === 'number' && !Number.isFinite(given)))
    return String(given);
  return value;
}
