// HyperLogLog with the martingale (historic inverse probability) estimator: whenever an item raises a
// register, the count grows by one over the chance that a new item had of doing so. That is unbiased at
// every size, never falls, takes constant time, and can carry on from an exact count.
import { forEachHash, type HashSet } from './hash-set.js';
import type { Hash64 } from './hash64.js';

export interface Sketch {
  registers: Uint8Array;
  /** The chance that an unseen item raises a register. */
  chance: number;
  count: number;
}

export function addToSketch(sketch: Sketch, { high, low }: Hash64): void {
  const { registers } = sketch;
  const index = high & (registers.length - 1);
  const before = registers[index]!;
  const rank = Math.clz32(low) + 1;
  if (rank <= before) return;
  sketch.count += 1 / sketch.chance;
  sketch.chance -= (2 ** -before - 2 ** -rank) / registers.length;
  registers[index] = rank;
}

/** `registers` is a power of two. */
export function sketchOf(set: HashSet, registers: number): Sketch {
  const sketch = { registers: new Uint8Array(registers), chance: 1, count: 0 };
  forEachHash(set, (hash) => addToSketch(sketch, hash));
  sketch.count = set.count;
  return sketch;
}
