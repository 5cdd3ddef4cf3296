import { Rejection } from '../platform/errors.js';

/** What `JSON.stringify` makes of a typed array, of a Buffer, and of a Map or Set. */
const MAY_BE_MANGLED = /\{(?:"0":|"type":"Buffer"|\})/;
const LONGEST_SIGN = '{"type":"Buffer"'.length;

/** Most results hold no inner object. Only their start can then match, and looking for a brace is far quicker. */
const mayBeMangled = (json: string): boolean =>
  MAY_BE_MANGLED.test(json.includes('{', 1) ? json : json.slice(0, LONGEST_SIGN));

function replacer(this: Record<string, unknown>, key: string, converted: unknown): unknown {
  const value = this[key];
  if (typeof value === 'bigint') return value.toString();
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  if (value instanceof Map) return Object.fromEntries(value);
  const isList = value instanceof Set || (ArrayBuffer.isView(value) && Symbol.iterator in value);
  return isList ? [...(value as Iterable<unknown>)] : converted;
}

/** A replacer is slow, so it is used only on a value that seems to need it. */
function stringify(value: unknown): string | undefined {
  try {
    const json = JSON.stringify(value) as string | undefined;
    if (json === undefined || !mayBeMangled(json)) return json;
  } catch {
    // The value may hold a bigint, which the replacer converts.
  }
  try {
    return JSON.stringify(value, replacer);
  } catch (error) {
    throw new Rejection(`the result cannot be written as JSON: ${(error as Error).message.split('\n')[0]}`);
  }
}

/** A result as JSON. An object gains `id` as its first field, unless it already has an `id`. */
export function resultJson(value: unknown, id: string | undefined): string {
  const json = stringify(value);
  if (json === undefined) throw new Rejection(`a result of type ${typeof value} cannot be written as JSON`);
  if (id === undefined || !json.startsWith('{') || (value as { id?: unknown }).id !== undefined) return json;
  return `{"id":${JSON.stringify(id)}${json === '{}' ? '' : ','}${json.slice(1)}`;
}
