import { MAX_PAYLOAD_BYTES } from '../formats/limits.js';
import { parsePayload } from '../formats/payload/index.js';
import type { PayloadReading } from '../formats/values.js';
import { FreshetError, Rejection } from '../platform/errors.js';
import { readingsInRow, type RowOptions } from './csv-readings.js';
import { type InputOptions, nameOf, openInput } from './input-file.js';
import { readWhole } from './read-whole.js';

export interface ParseFileOptions extends InputOptions, Omit<RowOptions, 'now'> {
  /** The file is one payload, and not one a line. */
  whole?: boolean;
  now?: number;
  /** Called for each payload or row. The next waits for the promise that it returns, if any. */
  onReadings(readings: PayloadReading[]): Promise<void> | undefined;
  onRejectedLine(message: string): void;
  onHint(message: string): void;
}

const CSV_NAME = /\.[ct]sv$/i;

/** Parses every payload or row in `file`, and then throws if any was rejected. */
export async function parseFile(file: string, options: ParseFileOptions): Promise<void> {
  const name = nameOf(file);
  const onArrival = () => ({ ...options, now: options.now ?? Date.now() });
  if (options.whole && !CSV_NAME.test(file)) {
    const payload = await readWhole(file, MAX_PAYLOAD_BYTES);
    const result = attempt(() => parsePayload(payload, onArrival()));
    if (result instanceof Rejection) throw new FreshetError(`${name}: ${result.message}`);
    return options.onReadings(result);
  }

  let accepted = 0;
  let rejected = 0;
  let looksWhole = false;
  function reject(problem: string): undefined {
    rejected++;
    options.onRejectedLine(`${name}: ${problem}`);
  }
  function report(number: number, result: PayloadReading[] | Rejection): Promise<void> | undefined {
    if (result instanceof Rejection) return reject(`line ${number}: ${result.message}`);
    accepted++;
    return options.onReadings(result);
  }

  const input = await openInput(file, options, (problem) => {
    looksWhole ||= accepted === 0 && !CSV_NAME.test(file);
    reject(problem);
  });
  if (input.layout) {
    for await (const row of input.rows)
      await report(
        row.number,
        attempt(() => readingsInRow(input.layout, row, onArrival())),
      );
  } else {
    if (input.notTable && CSV_NAME.test(file)) throw new FreshetError(`${name}: ${input.notTable}`);
    if (input.notTable) options.onHint(`${name} is read as one payload a line. As CSV, ${input.notTable}`);
    for await (const { number, text } of input.lines) {
      if (text.trim() === '') continue;
      const result = attempt(() => parsePayload(text, onArrival()));
      looksWhole ||= result instanceof Rejection && mayBePartOfOnePayload(text, result);
      const drained = report(number, result);
      if (drained) await drained;
    }
  }
  if (rejected === 0) return;
  const hint = looksWhole
    ? '. If the file is one payload, such as pretty-printed JSON or CBOR, add --whole'
    : '';
  throw new FreshetError(
    `rejected ${rejected} of ${accepted + rejected} ${input.layout ? 'rows' : 'payloads'}${hint}`,
  );
}

function attempt(parse: () => PayloadReading[]): PayloadReading[] | Rejection {
  try {
    return parse();
  } catch (error) {
    if (error instanceof Rejection) return error;
    throw error;
  }
}

function mayBePartOfOnePayload(line: string, rejection: Rejection): boolean {
  return /[[{,]$/.test(line.trimEnd()) || rejection.message.includes('binary');
}
