// Keys as people type them. `series` joins a sensor and a name with NUL, which no command line can carry.
import { NO_KEY, wellFormed } from '../../api/keys.js';

const NUL = '\0';
const ESCAPED_NUL = '\\0';
/** Each slash in a typed key may stand for the NUL, and costs a lookup. */
const MAX_SLASHES = 32;

/** One NUL is written as a slash, and several as `\0`. The state that belongs to no key has the empty text. */
export function keyText(key: string): string {
  if (!key.includes(NUL)) return key;
  if (key === NO_KEY) return '';
  const parts = key.split(NUL);
  const slashed = parts.join('/');
  const isTypable = parts.length === 2 && slashed.split('/').length <= MAX_SLASHES + 1;
  return isTypable ? slashed : parts.join(ESCAPED_NUL);
}

/** The keys that a text may stand for, the text itself first. */
export function keysFor(typed: string): string[] {
  const text = wellFormed(typed);
  if (text === '') return [text, NO_KEY];
  const keys = new Set([text, text.replaceAll(ESCAPED_NUL, NUL)]);
  for (const { index } of [...text.matchAll(/\//g)].reverse().slice(0, MAX_SLASHES))
    keys.add(text.slice(0, index) + NUL + text.slice(index + 1));
  // A lone slash is not the state that belongs to no key.
  if (text === '/') keys.delete(NO_KEY);
  return [...keys];
}

export const hasPrefix = (key: string, prefix: string): boolean =>
  keyText(key).startsWith(prefix) || key.startsWith(prefix);
