// A split block Bloom filter: a hash picks one bucket of eight little-endian words, and sets one bit in each word.
// So a look-up touches one page, and about 1 in 200 is a false positive.

const BUCKET_BYTES = 32;
const BITS_PER_HASH = 12;

/** Where the hash's bucket starts in a filter of this size. */
export const bucketOf = (hash: number, filterBytes: number): number =>
  BUCKET_BYTES * ((Math.imul(hash, 0x9e3779b1) >>> 1) % (filterBytes / BUCKET_BYTES));

/** The top five bits of each value in turn name the bit in a word. */
const remix = (value: number): number => Math.imul(value ^ (value >>> 15), 0x85ebca6b);

export function encodeFilter(hashes: readonly number[]): Buffer {
  const filter = Buffer.alloc(BUCKET_BYTES * Math.ceil((hashes.length * BITS_PER_HASH) / 8 / BUCKET_BYTES));
  for (const hash of hashes) {
    const start = bucketOf(hash, filter.length);
    for (let at = start, mixed = hash; at < start + BUCKET_BYTES; at += 4) {
      mixed = remix(mixed);
      filter[at + (mixed >>> 30)]! |= 1 << ((mixed >>> 27) & 7);
    }
  }
  return filter;
}

/** `start` is where the hash's bucket is in `view`. */
export function mayHold(view: DataView, start: number, hash: number): boolean {
  for (let at = start, mixed = hash; at < start + BUCKET_BYTES; at += 4) {
    mixed = remix(mixed);
    if (!(view.getInt32(at, true) & (1 << (mixed >>> 27)))) return false;
  }
  return true;
}
