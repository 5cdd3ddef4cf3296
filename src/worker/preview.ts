import { isObject } from '../formats/values.js';

const MAX_TEXT = 200;
const MAX_ENTRIES = 16;
const MAX_DEPTH = 3;

/** A small JSON value that shows what a tuple holds, whatever its size or shape. `onCut` is called if any is left out. */
export function preview(value: unknown, onCut?: () => void, depth = MAX_DEPTH): unknown {
  const cut = <T>(rest: T): T => {
    onCut?.();
    return rest;
  };
  const firstOf = <T>(items: T[]): T[] =>
    items.length > MAX_ENTRIES ? cut(items.slice(0, MAX_ENTRIES)) : items;
  if (typeof value === 'string') return value.length > MAX_TEXT ? cut(`${value.slice(0, MAX_TEXT)}…`) : value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'boolean') return value;
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return null;
  if (ArrayBuffer.isView(value)) return cut({ bytes: value.byteLength });
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Map || value instanceof Set) return cut({});
  if (depth === 0) return cut('…');
  if (Array.isArray(value)) return firstOf(value).map((item) => preview(item, onCut, depth - 1));
  const entries = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(
    firstOf(entries).map(([name, field]) => [name.slice(0, MAX_TEXT), preview(field, onCut, depth - 1)]),
  );
}

/** A message with the start of its payload as text, if it is text. Any other value is returned as it is. */
export function withTextPayload(value: unknown): unknown {
  if (!isObject(value) || !(value.payload instanceof Uint8Array)) return value;
  // A character has up to 4 bytes, so this leaves enough for `preview` to see that the text goes on.
  const text = new TextDecoder().decode(value.payload.subarray(0, 4 * MAX_TEXT + 8), { stream: true });
  return /\uFFFD|[^\P{Cc}\t\r\n]/u.test(text) ? value : { ...value, payload: text };
}
