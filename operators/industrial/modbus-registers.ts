// A Modbus register map: where each value lies, how it is encoded, and which requests read it.
import { z } from 'freshet';
import type { Reading } from '../reading.js';
import { fromFloat32, fromInt64, type Point } from './device.js';

/** For each table: the first digit of its reference numbers, and the most bits or registers in one request. */
const TABLES = {
  coil: { digit: 0, maxCount: 2_000, hasBits: true },
  discrete: { digit: 1, maxCount: 2_000, hasBits: true },
  input: { digit: 3, maxCount: 125, hasBits: false },
  holding: { digit: 4, maxCount: 125, hasBits: false },
};
export type Table = keyof typeof TABLES;
const TABLE_NAMES = Object.keys(TABLES) as Table[];
const ADDRESSES = 65_536;

/** For each type: its length in registers, and how to read it from big-endian bytes. */
const TYPES = {
  uint16: { count: 1, read: (bytes: Buffer) => bytes.readUInt16BE() },
  int16: { count: 1, read: (bytes: Buffer) => bytes.readInt16BE() },
  uint32: { count: 2, read: (bytes: Buffer) => bytes.readUInt32BE() },
  int32: { count: 2, read: (bytes: Buffer) => bytes.readInt32BE() },
  uint64: { count: 4, read: (bytes: Buffer) => fromInt64(bytes.readBigUInt64BE()) },
  int64: { count: 4, read: (bytes: Buffer) => fromInt64(bytes.readBigInt64BE()) },
  float32: { count: 2, read: (bytes: Buffer) => fromFloat32(bytes.readFloatBE()) },
  float64: { count: 4, read: (bytes: Buffer) => bytes.readDoubleBE() },
};
type Type = keyof typeof TYPES;

export const orderOption = z.enum(['big', 'little']);
export const unitIdOption = z.int().min(0).max(255);
const addressOption = z
  .int()
  .min(0)
  .max(ADDRESSES - 1)
  .optional();

export const registerOption = z.strictObject({
  coil: addressOption,
  discrete: addressOption,
  input: addressOption,
  holding: addressOption,
  reference: z.union([z.int(), z.string()]).optional(),
  type: z.enum(Object.keys(TYPES) as Type[]).optional(),
  scale: z.number().optional(),
  offset: z.number().optional(),
  wordOrder: orderOption.optional(),
  byteOrder: orderOption.optional(),
  unitId: unitIdOption.optional(),
  sensor: z.string().min(1).optional(),
  unit: z.string().optional(),
});
type Given = z.output<typeof registerOption>;

/** Consecutive bits or registers of one unit. */
export interface Span {
  unitId: number;
  table: Table;
  address: number;
  count: number;
}

export interface Register extends Span, Point {
  type: Type;
  scale: number;
  offset: number;
  wordOrder: z.output<typeof orderOption>;
  byteOrder: z.output<typeof orderOption>;
}

export interface ReadRequest extends Span {
  registers: Register[];
}

/** The source's options that apply to each register. */
type Defaults = Pick<Register, 'sensor' | 'unitId' | 'wordOrder' | 'byteOrder'> & { zeroBased: boolean };

export function registerOf(name: string, given: Given, defaults: Defaults): Register {
  const refuse = (problem: string): never => {
    throw new Error(`register "${name}": ${problem}`);
  };
  const { table, address } = locate(given, defaults.zeroBased, refuse);
  if (TABLES[table].hasBits && (given.type ?? given.scale ?? given.offset) !== undefined)
    refuse('a coil or discrete input is true or false, and has no type, scale or offset');
  const { type = 'uint16', scale = 1, offset = 0, unit } = given;
  const { count } = TYPES[type];
  if (address + count > ADDRESSES) refuse(`a ${type} at ${address} runs past the last address`);
  const {
    sensor = defaults.sensor,
    unitId = defaults.unitId,
    wordOrder = defaults.wordOrder,
    byteOrder = defaults.byteOrder,
  } = given;
  return { sensor, name, unit, unitId, table, address, count, type, scale, offset, wordOrder, byteOrder };
}

function locate(
  given: Given,
  zeroBased: boolean,
  refuse: (problem: string) => never,
): Pick<Span, 'table' | 'address'> {
  const [place, ...others] = [...TABLE_NAMES, 'reference' as const].filter((key) => given[key] !== undefined);
  if (!place || others.length > 0) refuse('give one of coil, discrete, input, holding and reference');
  if (place === 'reference') {
    const [, digit, number] = /^(\d)(\d{4,5})$/.exec(String(given.reference).padStart(5, '0')) ?? [];
    const table = TABLE_NAMES.find((name) => TABLES[name].digit === Number(digit));
    const address = Number(number) - 1;
    if (table && address >= 0 && address < ADDRESSES) return { table, address };
    refuse(`${given.reference} is no reference number: they start at 00001, 10001, 30001 and 40001`);
  }
  const address = given[place]!;
  const { digit } = TABLES[place];
  if (!zeroBased && digit > 0 && Math.floor(address / 10_000) === digit) {
    refuse(
      `${place}: ${address} looks like a reference number. If it is one, write reference: ${address}. ` +
        'If it is the address that is sent to the device, give the source zeroBased: true',
    );
  }
  return { table: place, address };
}

/** One request for registers of the same unit and table, given in order of address. */
export function requestFor(registers: Register[]): ReadRequest {
  const { unitId, table, address } = registers[0]!;
  const end = Math.max(...registers.map((register) => register.address + register.count));
  return { unitId, table, address, count: end - address, registers };
}

/** Groups neighbours into requests. A value is never divided between two, since it could change between them. */
export function planRequests(registers: readonly Register[], maxGap: number): ReadRequest[] {
  const sorted = registers.toSorted(
    (a, b) => a.unitId - b.unitId || TABLES[a.table].digit - TABLES[b.table].digit || a.address - b.address,
  );
  const requests: ReadRequest[] = [];
  for (const register of sorted) {
    const { unitId, table, address, count } = register;
    const last = requests.at(-1);
    if (
      last?.unitId === unitId &&
      last.table === table &&
      address <= last.address + last.count + maxGap &&
      address + count <= last.address + TABLES[table].maxCount
    ) {
      last.count = Math.max(last.count, address + count - last.address);
      last.registers.push(register);
    } else requests.push(requestFor([register]));
  }
  return requests;
}

/** A register's value in the answer to a request that began at address `first`. */
export function decode(register: Register, answer: Buffer, first: number): Reading['value'] {
  const { table, count, type, wordOrder, byteOrder, scale, offset } = register;
  const index = register.address - first;
  if (TABLES[table].hasBits) return ((answer.readUInt8(index >> 3) >> (index & 7)) & 1) === 1;

  const bytes = Buffer.copyBytesFrom(answer, 2 * index, 2 * count);
  // Reversing the bytes reverses the words, and also the two bytes of each word.
  if (wordOrder === 'little') bytes.reverse();
  if (wordOrder !== byteOrder) bytes.swap16();
  const raw = TYPES[type].read(bytes);
  return scale === 1 && offset === 0 ? raw : scaled(Number(raw), scale, offset);
}

/** Rounds away the error of binary arithmetic, so that 401 × 0.1 − 40 is 0.1. */
function scaled(raw: number, scale: number, offset: number): number {
  const product = raw * scale;
  const magnitude = Math.max(Math.abs(product), Math.abs(offset));
  const decimals = 14 - Math.floor(Math.log10(magnitude));
  const value = product + offset;
  return decimals >= 0 && decimals <= 100 ? Number(value.toFixed(decimals)) : value;
}
