// Tells a payload's format and reads it. docs/payloads.md gives the rules.
import { decodeText } from '../../platform/text.js';
import { checkSize } from '../limits.js';
import { timeFrame, type TimeFrame, type TimeOptions } from '../time.js';
import { isInexactId, type PayloadReading } from '../values.js';
import { readBare } from './bare.js';
import { decodeCborPack, isCbor } from './cbor.js';
import { inDocumentOrder, parseJson, withNumbersAsText, type JsonDocument } from './json.js';
import { withNamedTime } from './named-time.js';
import { readPlain, type PlainRules } from './plain.js';
import { isLegacyPack, isPack, readLegacyPack, readPack } from './senml.js';

export interface ParseOptions extends TimeOptions {
  /** The encoding of text without a byte order mark. Default UTF-8. */
  encoding?: string;
  /** With `arrival`, every reading's time is `now`. Default `payload`. */
  time?: 'payload' | 'arrival';
}

const ROW_TIME = /^\d+(?=,\{)/;

/** The readings in SenML, plain JSON or a bare value, in order. Throws `Rejection` for a bad payload. */
export function parsePayload(payload: Uint8Array | string, options: ParseOptions): PayloadReading[] {
  const parts = parseParts(payload, options);
  return parts.length === 1 ? (parts[0] as PayloadReading[]) : parts.flat();
}

/** Keeps the objects of a batch apart, since each may come from another sensor. */
export function parseParts(
  payload: Uint8Array | string,
  options: ParseOptions & PlainRules,
): PayloadReading[][] {
  const frame = timeFrame(options);
  const parts =
    typeof payload !== 'string' && !options.encoding && isCbor(payload)
      ? [readPack(decodeCborPack(payload), frame.now)]
      : readText(payloadText(payload, options.encoding), frame, options);
  return withChosenTime(parts, options);
}

/** Applies the options that overrule a format's own times. */
export function withChosenTime(parts: PayloadReading[][], options: ParseOptions): PayloadReading[][] {
  const { now, time, timeField } = options;
  if (timeField) parts = parts.map((part) => withNamedTime(part, timeField, timeFrame(options)));
  if (time === 'arrival' || timeField === false) for (const reading of parts.flat()) reading.time = now;
  return parts;
}

function readText(text: string, frame: TimeFrame, rules: PlainRules): PayloadReading[][] {
  if (text === '') return [];
  const rowTime = ROW_TIME.exec(text)?.[0];
  const body = rowTime ? text.slice(rowTime.length + 1) : text;
  // A NUL there is UTF-16 without its mark.
  if ((!body.startsWith('{') && !body.startsWith('[')) || body[1] === '\0')
    return [readBare(body, frame.now)];

  const json = parseJson(body);
  if (isPack(json.value)) return [readPack(json.value, frame.now)];
  if (isLegacyPack(json.value)) return [readLegacyPack(json.value, rowTime, frame.now, rules.idFields)];
  return readPlainJson(json, frame, rules);
}

/** JSON.parse forgets how a number was written, so a payload with an id that it may have altered is read twice. */
function readPlainJson(json: JsonDocument, frame: TimeFrame, rules: PlainRules): PayloadReading[][] {
  const parts = readPlain(inDocumentOrder(json), frame, rules);
  const idsIn = (all: PayloadReading[][]) => all.flat().filter(({ name }) => rules.idFields?.includes(name));
  const isAltered = ({ name, value }: PayloadReading) => isInexactId(value) && rules.idFields?.includes(name);
  if (!rules.idFields?.length || !parts.some((part) => part.some(isAltered))) return parts;

  const ids = idsIn(parts);
  const written = idsIn(readPlain(inDocumentOrder(withNumbersAsText(json)), frame, rules));
  if (written.length !== ids.length) return parts;
  for (const [index, id] of ids.entries()) if (isAltered(id)) id.value = written[index]!.value;
  return parts;
}

/**
 * A payload's text without white space around it, or the zeros that C firmware leaves at the end.
 * Throws `Rejection` if the payload is too large, or is not text.
 */
export function payloadText(payload: Uint8Array | string, encoding?: string): string {
  checkSize(payload);
  const text = typeof payload === 'string' ? payload : decodeText(payload, encoding);
  let end = text.length;
  while (end > 0 && /[\s\0]/.test(text.charAt(end - 1))) end--;
  return text.slice(0, end).trimStart();
}
