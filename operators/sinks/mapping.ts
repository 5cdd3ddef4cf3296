// From a result to what a sink sends. The same result would fail the same way again, so a failure is final.
import { Rejection, type Delivery } from 'freshet';
import { callback } from '../options.js';

export type Mapping<T, Out> = (value: T, delivery: Delivery<T>) => Out;

export const mapping = callback<Mapping<never, unknown>>();

export function orRejected<Out>(what: string, compute: () => Out): Out {
  try {
    return compute();
  } catch (error) {
    throw new Rejection(`${what}: ${error instanceof Error ? error.message : String(error)}`);
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** An object with the result's id first. An `id` of its own, such as an alert's, is kept. */
export function withId({ id, value }: Delivery<unknown>): object {
  return isRecord(value) ? { id, ...value } : { id, value };
}

/** Bytes become base64, other typed arrays become arrays, and a bigint becomes its digits. */
export function toJson(value: unknown): string {
  return orRejected('it cannot be written as JSON', () => JSON.stringify(value ?? null, replaceUnwritable));
}

function replaceUnwritable(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // By now a Buffer's own `toJSON` has replaced `value`.
  const original = this[key];
  if (original instanceof Uint8Array) return Buffer.from(original).toString('base64');
  if (ArrayBuffer.isView(original)) return Array.from(original as Float64Array);
  return typeof value === 'bigint' ? String(value) : value;
}
