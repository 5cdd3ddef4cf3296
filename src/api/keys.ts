import { hashText } from '../platform/hash.js';

/** The key of a tuple that has none. */
export const NO_KEY = '\0';

export const dropKey = (): string => NO_KEY;

/** State is split into this many groups of keys, so no step can have more instances. Checkpoints depend on it. */
export const KEY_GROUPS = 120;

let lastKey = NO_KEY;
let lastGroup = hashText(NO_KEY) % KEY_GROUPS;

export function groupOf(key: string): number {
  // One tuple asks several times on its way through a node.
  if (key !== lastKey) {
    lastKey = key;
    lastGroup = hashText(key) % KEY_GROUPS;
  }
  return lastGroup;
}

/** Which of a step's instances owns a group. */
export function ownerOf(group: number, parallelism: number): number {
  return group % parallelism;
}
