import { decode } from '../../platform/codec.js';
import { liveChunks, type RestoredState } from '../../api/snapshot.js';

/** A chunk has this many fields for each key. The first is the key, and the second is null if it was deleted. */
const FIELDS = 5;

/** Whether a task restored from this state would have any key. */
export function hasKeys({ chunks, spilled = [] }: RestoredState): boolean {
  if (spilled.some(({ keys }) => keys.some((count) => count > 0))) return true;
  const seen = new Set<unknown>();
  for (const { bytes } of liveChunks(chunks).toReversed()) {
    const fields = decode<unknown[]>(bytes);
    for (let i = fields.length - FIELDS; i >= 0; i -= FIELDS) {
      if (fields[i + 1] !== null && !seen.has(fields[i])) return true;
      seen.add(fields[i]);
    }
  }
  return false;
}
