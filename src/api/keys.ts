import { hashText } from '../platform/hash.js';

/** The key of a tuple that has none. */
export const NO_KEY = '\0';

export const dropKey = (): string => NO_KEY;

/** Replaces lone surrogates now, as links and checkpoints would later. That would change the key's hash. */
export const wellFormed = (key: string): string =>
  (key as string & { toWellFormed(): string }).toWellFormed();

/** The number of key groups, and so the most instances that a step can have. Checkpoints depend on this number. */
export const KEY_GROUPS = 120;

let lastKey = NO_KEY;
let lastGroup = hashText(NO_KEY) % KEY_GROUPS;

export function groupOf(key: string): number {
  // The last answer is cached, because one tuple needs it several times on its way through a node.
  if (key !== lastKey) {
    lastKey = key;
    lastGroup = hashText(key) % KEY_GROUPS;
  }
  return lastGroup;
}

/** The instance of a step that owns a key group. */
export function ownerOf(group: number, parallelism: number): number {
  return group % parallelism;
}
