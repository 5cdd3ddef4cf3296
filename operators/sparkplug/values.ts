// From a value on the wire to the value of its Sparkplug data type.
import { Rejection } from 'freshet';
import { checkCount, quote } from 'freshet/formats';
import type { WireValue } from './payload.js';

export type Scalar = number | string | boolean | null;

const TYPE = { float: 9, double: 10, boolean: 11, string: 12, dateTime: 13 };
const TEXT_TYPES = [12, 14, 15];
const BYTES_TYPES = [17, 18];
/** Int8 to Int64, UInt8 to UInt64, and DateTime. */
const INTEGERS: Record<number, { bits: number; signed: boolean }> = {
  ...Object.fromEntries([8, 16, 32, 64].map((bits, i) => [1 + i, { bits, signed: true }])),
  ...Object.fromEntries([8, 16, 32, 64].map((bits, i) => [5 + i, { bits, signed: false }])),
  [TYPE.dateTime]: { bits: 64, signed: true },
};
/** The array types are numbered in the order of their elements' types. */
const FIRST_ARRAY_TYPE = 22;
const LAST_ARRAY_TYPE = 34;

/** An array gives a list. Throws `Rejection` if the value does not fit the type. */
export function valueOf(name: string, type: number | undefined, wire: WireValue): Scalar | Scalar[] {
  const isOneOf = (...types: number[]): boolean => type === undefined || types.includes(type);
  switch (wire.kind) {
    case 'integer':
      if (type === undefined) throw new Rejection(`no birth gives the data type of ${quote(name)}`);
      if (INTEGERS[type]) return integerOf(wire.value, type);
      break;
    case 'float':
    case 'double':
      if (isOneOf(TYPE.float, TYPE.double)) return numberOf(wire.value, wire.kind === 'float');
      break;
    case 'boolean':
      if (isOneOf(TYPE.boolean)) return wire.value;
      break;
    case 'string':
      if (isOneOf(...TEXT_TYPES)) return wire.value;
      break;
    case 'bytes': {
      if (type === undefined) throw new Rejection(`no birth gives the data type of ${quote(name)}`);
      const bytes = Buffer.from(wire.value);
      if (BYTES_TYPES.includes(type)) return bytes.toString('base64');
      const isArray = type >= FIRST_ARRAY_TYPE && type <= LAST_ARRAY_TYPE;
      const elements = isArray && elementsOf(bytes, type - FIRST_ARRAY_TYPE + 1);
      if (elements) return elements;
    }
  }
  throw new Rejection(`the ${wire.kind} value of ${quote(name)} does not fit its data type, ${type}`);
}

/**
 * Implementations send an Int8 of -1 as 2^8 - 1, 2^32 - 1 or 2^64 - 1, so only the type's own bits count. An integer
 * that a number would round becomes its digits.
 */
function integerOf(raw: bigint, type: number): number | string {
  const { bits, signed } = INTEGERS[type]!;
  const exact = signed ? BigInt.asIntN(bits, raw) : BigInt.asUintN(bits, raw);
  return Number.isSafeInteger(Number(exact)) ? Number(exact) : String(exact);
}

/** A 32-bit float becomes the shortest decimal that stands for it: 21.7, and not 21.700000762939453. */
function numberOf(value: number, isFloat: boolean): number | null {
  if (!Number.isFinite(value)) return null;
  if (!isFloat || Number.isInteger(value)) return value;
  for (let digits = 6; ; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
}

/** Returns `undefined` if the bytes are no whole array. */
function elementsOf(bytes: Buffer, type: number): Scalar[] | undefined {
  const list = (length: number, at: (index: number) => Scalar): Scalar[] => {
    checkCount(length);
    return Array.from({ length }, (_, index) => at(index));
  };
  if (type === TYPE.string) {
    return bytes.at(-1) ? undefined : bytes.toString().split('\0').slice(0, -1);
  }
  if (type === TYPE.boolean) {
    // A count, and then a bit for each, from the highest bit of each byte.
    if (bytes.length < 4 || bytes.readUInt32LE() > 8 * (bytes.length - 4)) return undefined;
    return list(bytes.readUInt32LE(), (i) => (bytes[4 + (i >> 3)]! & (0x80 >> (i & 7))) !== 0);
  }
  const size = type === TYPE.float ? 4 : (INTEGERS[type]?.bits ?? 64) / 8;
  if (bytes.length % size !== 0) return undefined;
  return list(bytes.length / size, (index) => {
    const at = index * size;
    if (type === TYPE.float) return numberOf(bytes.readFloatLE(at), true);
    if (type === TYPE.double) return numberOf(bytes.readDoubleLE(at), false);
    return integerOf(size === 8 ? bytes.readBigUInt64LE(at) : BigInt(bytes.readUIntLE(at, size)), type);
  });
}
