import { MAX_PAYLOAD_BYTES } from '../formats/limits.js';
import { parsePayload } from '../formats/payload/index.js';
import type { PayloadReading } from '../formats/values.js';
import { FreshetError, Rejection } from '../platform/errors.js';
import { readLines } from '../platform/text.js';
import { readWhole } from './read-whole.js';

export interface ParseFileOptions {
  /** The file is one payload, and not one a line. */
  whole?: boolean;
  now?: number;
  timezone?: string;
  /** Called for each payload. The next payload waits for the promise that it returns, if any. */
  onReadings(readings: PayloadReading[]): Promise<void> | undefined;
  onRejectedLine(message: string): void;
}

/** Parses every payload in `file`, and then throws if any was rejected. */
export async function parseFile(file: string, options: ParseFileOptions): Promise<void> {
  const name = file === '-' ? 'standard input' : file;
  if (options.whole) {
    const result = tryParse(await readWhole(file, MAX_PAYLOAD_BYTES), options);
    if (result instanceof Rejection) throw new FreshetError(`${name}: ${result.message}`);
    return options.onReadings(result);
  }

  let payloads = 0;
  let rejected = 0;
  let looksWhole = false;
  for await (const { number, text } of readLines(file)) {
    if (text.trim() === '') continue;
    payloads++;
    const result = tryParse(text, options);
    if (result instanceof Rejection) {
      rejected++;
      looksWhole ||= mayBePartOfOnePayload(text, result);
      options.onRejectedLine(`${name}: line ${number}: ${result.message}`);
    } else {
      const drained = options.onReadings(result);
      if (drained) await drained;
    }
  }
  if (rejected === 0) return;
  const hint = looksWhole
    ? '. If the file is one payload, such as pretty-printed JSON or CBOR, add --whole'
    : '';
  throw new FreshetError(`rejected ${rejected} of ${payloads} payloads${hint}`);
}

function tryParse(
  payload: Uint8Array | string,
  { now, timezone }: ParseFileOptions,
): PayloadReading[] | Rejection {
  try {
    return parsePayload(payload, { now: now ?? Date.now(), timezone });
  } catch (error) {
    if (error instanceof Rejection) return error;
    throw error;
  }
}

function mayBePartOfOnePayload(line: string, rejection: Rejection): boolean {
  return /[[{,]$/.test(line.trimEnd()) || rejection.message.includes('binary');
}
