/** A reading as a payload gives it, before it is known whose it is. */
export interface PayloadReading {
  name: string;
  value: number | string | boolean;
  /** Milliseconds since the epoch. */
  time: number;
  unit?: string;
  sum?: number;
}

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Leaves out what marks an id: an exponent, a long run of digits, or leading zeros with no decimal point. */
const PLAIN_DECIMAL = /^\s*-?(?:0|[1-9]\d{0,14}|\d{0,15}\.\d+)\s*$/;

export function numberOrText(text: string): number | string {
  return PLAIN_DECIMAL.test(text) ? Number(text) : text;
}

/** Whether a number may differ from the id that was written: `1.10`, or one of 20 digits. */
export function isInexactId(value: unknown): boolean {
  return typeof value === 'number' && !Number.isSafeInteger(value);
}

/** `record[name] = value`, also where the name is `__proto__`. */
export function setOwn<T>(record: Record<string, T>, name: string, value: T): void {
  if (name !== '__proto__') record[name] = value;
  else Object.defineProperty(record, name, { value, enumerable: true, writable: true, configurable: true });
}

/** `record[name]`, but nothing for a name such as `constructor` that every object inherits. */
export function getOwn<T>(record: Readonly<Record<string, T>> | undefined, name: string): T | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}
