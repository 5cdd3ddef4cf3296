/** Returns numbers in [0, 1). */
export type Random = () => number;

export const systemRandom: Random = () => crypto.getRandomValues(new Uint32Array(1))[0]! / 2 ** 32;

/** Returns a function that gives numbers in [0, 1), like `Math.random`, in a sequence that the seed decides. */
export function seededRandom(seed: number): Random {
  let counter = Math.imul(seed + 1, 0x2c1b3c6d);
  return () => {
    // A counter stepped by the golden ratio, then mixed.
    counter = (counter + 0x9e3779b9) | 0;
    let bits = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

/** Eight characters that are safe in a topic, an id and a file name. */
export function randomName(random: Random): string {
  return Array.from({ length: 8 }, () => Math.floor(random() * 36).toString(36)).join('');
}
