// What the parsers refuse. docs/payloads.md states these.
import { Rejection } from '../platform/errors.js';

export const MAX_PAYLOAD_BYTES = 8 * 2 ** 20;
export const MAX_DEPTH = 128;
export const MAX_READINGS = 250_000;
export const MAX_CSV_LINES = 250_000;
/** A name, unit or id can be repeated in every reading, so a long one would multiply a payload's size. */
export const MAX_NAME_LENGTH = 1024;

export function checkSize(payload: Uint8Array | string): void {
  const bytes = typeof payload === 'string' ? Buffer.byteLength(payload) : payload.length;
  if (bytes > MAX_PAYLOAD_BYTES) {
    throw new Rejection(`payload is over the size limit of ${MAX_PAYLOAD_BYTES / 2 ** 20} MiB`);
  }
}

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw new Rejection(`payload is nested more than ${MAX_DEPTH} levels deep`);
}

export function checkCount(count: number): void {
  if (count > MAX_READINGS) throw new Rejection(`payload holds more than ${MAX_READINGS} values`);
}

export function checkLength(text: string, what: 'name' | 'unit' | 'sensor id'): string {
  if (text.length <= MAX_NAME_LENGTH) return text;
  throw new Rejection(`${what} ${quote(text)} is longer than ${MAX_NAME_LENGTH} characters`);
}

/** A sender's text, made short and safe for a message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);
}
