// SenML: the packs of RFC 8428, and the `{"e": [...]}` packs of its early drafts, which RIoTBench uses.
import { Rejection } from '../../platform/errors.js';
import { checkCount, checkLength, quote } from '../limits.js';
import { FIRST_ABSOLUTE_SECOND, LAST_MS, LAST_SECOND } from '../time.js';
import { isObject, type JsonObject, type PayloadReading } from '../values.js';
import { LABELS } from './cbor.js';

const NEWEST_VERSION = 10;
const KNOWN_LABELS = new Set([...LABELS, 'vlo']);
const TELLING_LABELS = ['n', 'v', 'vs', 'vb', 'vd'];
/** The RFC's rule, and a leading slash for LwM2M paths. */
const NAME = /^[A-Za-z0-9/][A-Za-z0-9:./_-]*$/;
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$/;

/** The base fields in force. */
type Bases = Pick<SenmlRecord, 'bn' | 'bu' | 'bt' | 'bv' | 'bs' | 'bver'>;

/** A record whose types have been checked. */
class SenmlRecord {
  bn?: string;
  bu?: string;
  bt?: number;
  bv?: number;
  bs?: number;
  bver?: number;
  n?: string;
  u?: string;
  t?: number;
  ut?: number;
  s?: number;
  value?: PayloadReading['value'];

  constructor(given: unknown, legacy: boolean) {
    if (!isObject(given)) throw new Rejection('it is not an object');
    for (const label in given) this.take(label, given[label], legacy);
  }

  get hasOnlyBases(): boolean {
    return (this.n ?? this.value ?? this.u ?? this.t ?? this.s ?? this.ut) === undefined;
  }

  // A switch with a fixed property in each case, because this is the hottest code in most topologies.
  // prettier-ignore
  private take(label: string, given: unknown, legacy: boolean): void {
    switch (label) {
      case 'n': this.n = asString(label, given); break;
      case 'u': this.u = asString(label, given); break;
      case 'v': this.setValue(asNumber(label, given, legacy)); break;
      case 't': this.t = asNumber(label, given, legacy); break;
      case 's': this.s = asNumber(label, given, legacy); break;
      case 'vs': case 'vd': case 'vlo': this.setValue(asString(label, given)); break;
      case 'vb': this.setValue(asBoolean(label, given)); break;
      case 'sv': case 'ov': if (legacy) this.setValue(asString(label, given)); break;
      case 'bv': if (legacy) this.setValue(asBoolean(label, given)); else this.bv = asNumber(label, given); break;
      case 'bn': this.bn = asString(label, given); break;
      case 'bu': this.bu = asString(label, given); break;
      case 'bt': this.bt = asNumber(label, given, legacy); break;
      case 'bs': this.bs = asNumber(label, given); break;
      case 'bver': this.bver = asNumber(label, given); break;
      case 'ut': this.ut = asNumber(label, given); break;
      default: if (label.endsWith('_')) throw new Rejection(`unknown must-understand field ${quote(label)}`);
    }
  }

  private setValue(value: PayloadReading['value']): void {
    if (this.value !== undefined) throw new Rejection('it has more than one value field');
    this.value = value;
  }
}

export function isPack(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.some((item) => isObject(item) && isRecord(item));
}

/** A row of a plain batch may have a count `n` or a voltage `v`, beside keys that SenML lacks. */
function isRecord(item: JsonObject): boolean {
  if (typeof item.n === 'string' || typeof item.bn === 'string') return true;
  return (
    TELLING_LABELS.some((label) => label in item) && Object.keys(item).every((key) => KNOWN_LABELS.has(key))
  );
}

export function readPack(pack: unknown[], now: number): PayloadReading[] {
  let bases: Bases = {};
  return readRecords(pack, (given) => {
    const record = new SenmlRecord(given, false);
    bases = inheritBases(record, bases);
    if (record.hasOnlyBases) return undefined;
    const reading = resolve(record, bases, timeOf((bases.bt ?? 0) + (record.t ?? 0), now));
    if (NAME.test(reading.name)) return reading;
    throw new Rejection(
      `name ${quote(reading.name)} must start with a letter or digit, and hold only those and : . / _ -`,
    );
  });
}

type LegacyPack = JsonObject & { e: JsonObject[] };

export function isLegacyPack(value: unknown): value is LegacyPack {
  return isObject(value) && Array.isArray(value.e) && value.e.every(isObject);
}

/** `rowTime` is the number before the pack in a file's row. */
export function readLegacyPack(
  pack: LegacyPack,
  rowTime: string | undefined,
  now: number,
  idFields?: readonly string[],
): PayloadReading[] {
  const { bn = '', bu = '', bt = rowTime ?? 0 } = pack;
  const bases = { bn: asString('bn', bn), bu: asString('bu', bu), bt: asNumber('bt', bt, true) };
  return readRecords(pack.e, (given) => {
    const record = new SenmlRecord(given, true);
    const total = bases.bt + (record.t ?? 0);
    const reading = resolve(record, bases, bases.bt > LAST_SECOND ? Math.round(total) : timeOf(total, now));
    const { v } = given as JsonObject;
    if (typeof v === 'string' && idFields?.includes(reading.name)) reading.value = v;
    return reading;
  });
}

function readRecords(records: unknown[], read: (record: unknown) => PayloadReading | undefined) {
  checkCount(records.length);
  const readings: PayloadReading[] = [];
  let index = 0;
  try {
    for (; index < records.length; index++) {
      const reading = read(records[index]);
      if (reading) readings.push(reading);
    }
  } catch (error) {
    throw error instanceof Rejection ? new Rejection(`SenML record ${index + 1}: ${error.message}`) : error;
  }
  return readings;
}

/** Gives `record` the base fields that it does not set itself, and returns them. */
function inheritBases(record: SenmlRecord, bases: Bases): Bases {
  const version = (record.bver ??= bases.bver ?? NEWEST_VERSION);
  if (!Number.isInteger(version) || version < 1 || version > NEWEST_VERSION) {
    throw new Rejection(`version ${version} is not supported`);
  }
  if (version !== (bases.bver ?? version)) throw new Rejection('the version changes within the pack');
  record.bn ??= bases.bn;
  record.bu ??= bases.bu;
  record.bt ??= bases.bt;
  record.bv ??= bases.bv;
  record.bs ??= bases.bs;
  return record;
}

/** A stated time is rounded to the millisecond. An arrival time keeps its microseconds. */
function timeOf(total: number, now: number): number {
  if (total > LAST_SECOND) return Math.round(total);
  return Math.round(total * 1000) + (total < FIRST_ABSOLUTE_SECOND ? now : 0);
}

function resolve(record: SenmlRecord, bases: Bases, time: number): PayloadReading {
  const name = checkLength((bases.bn ?? '') + (record.n ?? ''), 'name');
  if (name === '') throw new Rejection('it has no name');
  if (Math.abs(time) > LAST_MS) throw new Rejection('its time is out of range');

  const sum = add(bases.bs, record.s);
  const own = record.value;
  const value = own === undefined || typeof own === 'number' ? (add(bases.bv, own) ?? sum) : own;
  if (value === undefined) throw new Rejection('it has no value or sum');

  const unit = checkLength(record.u ?? bases.bu ?? '', 'unit');
  const reading: PayloadReading = unit === '' ? { name, value, time } : { name, value, unit, time };
  if (sum !== undefined) reading.sum = sum;
  return reading;
}

function add(base: number | undefined, own: number | undefined): number | undefined {
  if (base === undefined || own === undefined) return own ?? base;
  if (!Number.isFinite(base + own)) throw new Rejection('its value is out of range');
  return base + own;
}

function asString(label: string, given: unknown): string {
  if (typeof given === 'string') return given;
  throw new Rejection(`${label} is not a string`);
}

function asBoolean(label: string, given: unknown): boolean {
  if (typeof given === 'boolean') return given;
  throw new Rejection(`${label} is not true or false`);
}

function asNumber(label: string, given: unknown, orDecimalString = false): number {
  const value = orDecimalString && typeof given === 'string' && DECIMAL.test(given) ? Number(given) : given;
  if (Number.isFinite(value)) return value as number;
  throw new Rejection(`${label} is not a number${typeof given === 'string' ? `: ${quote(given)}` : ''}`);
}
