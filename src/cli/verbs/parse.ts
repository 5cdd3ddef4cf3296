import { once } from 'node:events';
import type { Command } from 'commander';
import { MAX_PAYLOAD_BYTES } from '../../formats/limits.js';
import { parsePayload, type ParseOptions } from '../../formats/payload/index.js';
import { oncePerTurn, systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import { printable } from '../../platform/logger.js';
import { readChunks, readLines } from '../../platform/text.js';
import { Rejection } from '../../platform/failures.js';
import { jsonOption, numberIn } from '../flags.js';
import { timezoneOption } from '../zone-flag.js';

interface Flags {
  whole?: boolean;
  now?: number;
  timezone?: string;
}

export default function parse(command: Command): void {
  command
    .description('Print the readings in a file of payloads, one JSON object a line')
    .argument('<file>', 'one payload a line, or - for standard input')
    .option('--whole', 'read the whole file as one payload: pretty-printed JSON, or CBOR')
    .option(
      '--now <ms>',
      'the time of arrival, in ms since the epoch (default: the present)',
      numberIn(0, 8.64e15),
    )
    .addOption(timezoneOption())
    .addOption(jsonOption())
    .action((file: string, flags: Flags) => (flags.whole ? parseWhole : parseLines)(file, flags));
}

async function parseWhole(file: string, flags: Flags): Promise<void> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of readChunks(file)) {
    chunks.push(chunk);
    if ((size += chunk.length) > MAX_PAYLOAD_BYTES) break;
  }
  const result = toJsonLines(Buffer.concat(chunks), flags);
  if (result instanceof Rejection) throw new FreshetError(`${nameOf(file)}: ${result.message}`);
  process.stdout.write(result);
}

async function parseLines(file: string, flags: Flags): Promise<void> {
  // One write for all the lines that are ready, which is both quick for a file and prompt for a pipe.
  let output = '';
  const flush = (): void => {
    if (output !== '') process.stdout.write(output);
    output = '';
  };
  const flushSoon = oncePerTurn(systemClock, flush);
  let payloads = 0;
  let rejected = 0;
  let looksWhole = false;

  for await (const { number, text } of readLines(file)) {
    if (text.trim() === '') continue;
    payloads++;
    const result = toJsonLines(text, flags);
    if (result instanceof Rejection) {
      rejected++;
      looksWhole ||= mayBePartOfOnePayload(text, result);
      console.error(printable(`${nameOf(file)}: line ${number}: ${result.message}`));
    } else {
      output += result;
      flushSoon();
    }
    if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain');
  }
  flush();

  if (rejected === 0) return;
  const hint = looksWhole
    ? '. If the file is one payload, such as pretty-printed JSON or CBOR, add --whole'
    : '';
  throw new FreshetError(`rejected ${rejected} of ${payloads} payloads${hint}`);
}

function toJsonLines(payload: Uint8Array | string, { now, timezone }: Flags): string | Rejection {
  const options: ParseOptions = { now: now ?? Date.now(), timezone };
  try {
    let lines = '';
    for (const reading of parsePayload(payload, options)) lines += `${JSON.stringify(reading)}\n`;
    return lines;
  } catch (error) {
    if (error instanceof Rejection) return error;
    throw error;
  }
}

function mayBePartOfOnePayload(line: string, rejection: Rejection): boolean {
  return /[[{,]$/.test(line.trimEnd()) || rejection.message.includes('binary');
}

const nameOf = (file: string): string => (file === '-' ? 'standard input' : file);
