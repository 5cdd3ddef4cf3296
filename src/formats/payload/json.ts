// JSON.parse does the work. The rest is for what it refuses or forgets, and runs only then.
import { Rejection } from '../../platform/errors.js';
import { checkDepth } from '../limits.js';

/** The closing quote is optional so that a string which never ends is passed over once, not at each quote. */
const STRING = String.raw`"[^"\\]*(?:\\[^][^"\\]*)*"?`;
const STRING_OR_NON_NUMBER = new RegExp(`(${STRING})|[+-]?(?:nan|infinity|inf)`, 'gi');
const STRING_OR_KEY = new RegExp(String.raw`${STRING}(\s*:)?`, 'g');
const STRING_OR_NUMBER = new RegExp(String.raw`(${STRING})|-?\d[\d.eE+-]*`, 'g');

/** Below this length, parsing a text is as quick as finding that it is nested too deep. */
const SHORT_TEXT = 4096;

export interface JsonDocument {
  value: unknown;
  /** Valid JSON, after any repair. */
  text: string;
}

/** Reads the `nan` and `inf` that firmware prints for a dead probe as `null`. */
export function parseJson(text: string): JsonDocument {
  if (text.length > SHORT_TEXT) scanKeys(text);
  try {
    return { value: JSON.parse(text), text };
  } catch {
    const repaired = text.replace(STRING_OR_NON_NUMBER, (_, string?: string) => string ?? 'null');
    try {
      return { value: JSON.parse(repaired), text: repaired };
    } catch (error) {
      throw new Rejection(`malformed JSON: ${(error as SyntaxError).message}`);
    }
  }
}

/** The same document, with each number as the text that it was written as. */
export function withNumbersAsText({ text }: JsonDocument): JsonDocument {
  return parseJson(text.replace(STRING_OR_NUMBER, (token, string?: string) => string ?? `"${token}"`));
}

/** A value whose objects list every key, in the text's order. `nameOf` gives a key as it was written. */
export interface OrderedJson {
  value: unknown;
  nameOf: (key: string) => string;
}

/** An object puts keys such as "2" first, and keeps one of a repeated key. Numbering the keys prevents both. */
export function inDocumentOrder({ value, text }: JsonDocument): OrderedJson {
  if (scanKeys(text) === countSafeKeys(value)) return { value, nameOf: (key) => key };
  let count = 0;
  const numbered = text.replace(STRING_OR_KEY, (token, colon) =>
    colon ? `"${count++}:${token.slice(1)}` : token,
  );
  return numberedKeys(JSON.parse(numbered));
}

/** For a value in which every key is a number, a colon and the real key. */
export function numberedKeys(value: unknown): OrderedJson {
  return { value, nameOf: (key) => key.slice(key.indexOf(':') + 1) };
}

/** Counts the keys in a text, and refuses one that is nested too deep. */
function scanKeys(text: string): number {
  let keys = 0;
  let depth = 0;
  for (let i = 0; i < text.length; i++) {
    const char = text[i];
    if (char === '"') for (i++; i < text.length && text[i] !== '"';) i += text[i] === '\\' ? 2 : 1;
    else if (char === ':') keys++;
    else if (char === '{' || char === '[') checkDepth(++depth);
    else if (char === '}' || char === ']') depth--;
  }
  return keys;
}

/** Counts the keys that cannot have been moved: those that do not start with a digit. */
function countSafeKeys(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  if (Array.isArray(value)) return value.reduce((count: number, item) => count + countSafeKeys(item), 0);
  let count = 0;
  for (const key in value) {
    count += (key >= '0' && key < ':' ? 0 : 1) + countSafeKeys((value as Record<string, unknown>)[key]);
  }
  return count;
}
