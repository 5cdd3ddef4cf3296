// A set of 64-bit hashes in one typed array, so that a checkpoint copies it instead of walking it.
import type { Hash64 } from './hash64.js';

export interface HashSet {
  /** Pairs of (high, low), probed linearly. A low half of 0 marks a free slot. */
  slots: Uint32Array;
  count: number;
}

const MAX_LOAD = 0.75;
const SLOT_BYTES = 8;

export const emptySet = (): HashSet => ({ slots: new Uint32Array(16), count: 0 });

/** How many hashes a set of this size holds before it grows. */
export const capacityOf = (bytes: number): number => (bytes / SLOT_BYTES) * MAX_LOAD;

export function addToSet(set: HashSet, hash: Hash64): void {
  if (!insert(set.slots, hash.high, hash.low || 1)) return;
  if (++set.count <= capacityOf(set.slots.byteLength)) return;
  const larger = new Uint32Array(set.slots.length * 2);
  forEachHash(set, ({ high, low }) => insert(larger, high, low));
  set.slots = larger;
}

export function forEachHash({ slots }: HashSet, visit: (hash: Hash64) => void): void {
  for (let at = 0; at < slots.length; at += 2) {
    if (slots[at + 1]) visit({ high: slots[at]!, low: slots[at + 1]! });
  }
}

export const isInSet = ({ slots }: HashSet, { high, low }: Hash64): boolean =>
  slots[slotOf(slots, high, low || 1) + 1] !== 0;

/** Where the hash is, or else the free slot where it belongs. */
function slotOf(slots: Uint32Array, high: number, low: number): number {
  const mask = slots.length - 1;
  let at = (high << 1) & mask;
  while (slots[at + 1] && (slots[at] !== high || slots[at + 1] !== low)) at = (at + 2) & mask;
  return at;
}

/** Whether the hash was new. */
function insert(slots: Uint32Array, high: number, low: number): boolean {
  const at = slotOf(slots, high, low);
  if (slots[at + 1]) return false;
  slots[at] = high;
  slots[at + 1] = low;
  return true;
}
