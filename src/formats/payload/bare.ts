// A payload that is one value, such as `21.5` or `ON`.
import { Rejection } from '../../platform/errors.js';
import { numberOrText, type PayloadReading } from '../values.js';

const NON_NUMBER = /^[+-]?(?:nan|inf|infinity)$/i;
const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
// eslint-disable-next-line no-control-regex -- these are what tells binary data from text
const NOT_IN_TEXT = /[\x00-\x08\x0e-\x1a]/;

export function readBare(text: string, now: number): PayloadReading[] {
  if (text === 'null' || NON_NUMBER.test(text)) return [];
  const value = valueOf(text);
  return value === Infinity || value === -Infinity ? [] : [{ name: 'value', value, time: now }];
}

function valueOf(text: string): PayloadReading['value'] {
  if (JSON_NUMBER.test(text)) return Number(text);
  if (text === 'true' || text === 'false') return text === 'true';
  if (NOT_IN_TEXT.test(text))
    throw new Rejection(
      'payload is binary, and is not SenML in CBOR: if it is text, give the encoding option',
    );
  if (!text.startsWith('"')) return numberOrText(text);
  try {
    return numberOrText(JSON.parse(text) as string);
  } catch {
    return text;
  }
}
