// Streams a file for `parse` and `feed`: as the rows of a table if it is CSV, and otherwise as lines.
import { statSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { survey } from '../formats/csv/cells.js';
import { findLayout, type Layout } from '../formats/csv/layout.js';
import { type CsvLine, type Grid, loadCsvSplitter } from '../formats/csv/split.js';
import { hasNumbers, tableOf, withUsedColumns } from '../formats/csv/table.js';
import { FreshetError, Rejection } from '../platform/errors.js';
import { type Line, readLines } from '../platform/text.js';

export interface InputOptions {
  /** Default: told from the start of the file. */
  readAs?: 'csv' | 'lines';
  encoding?: string;
  columns?: readonly string[];
  delimiter?: string;
  timeField?: string | false;
}

export type Input =
  | { layout: Layout; rows: AsyncIterable<CsvLine> }
  /** `notTable` says why lines that look like CSV could not be read as a table. */
  | { layout?: undefined; lines: AsyncIterable<Line>; notTable?: string };

/** How much text is split at a time. */
const BLOCK_LENGTH = 2 ** 17;
/** A block that ends inside a quoted cell is extended up to this. */
const MAX_BLOCK_LENGTH = 2 ** 23;
/** What a pipe has sent is read once it is this old, so that live rows are not held back. */
const BLOCK_MS = 200;
/** JSON, with or without RIoTBench's leading time. */
const JSON_START = /^\s*(?:\d+,)?(?:\{|\[\s*(?:[[\]{"\d-]|$))/;
/** Text that was copied from Markdown may still have these around it. */
const CODE_FENCE = /^```\w*\s*$/;
/** Among lines of JSON, these are remarks. Elsewhere they may be bare values, or rows. */
const COMMENT = /^\s*(?:\/\/|#)/;
const ONE_NUMBER = /^\s*-?\d+(?:[.,]\d+)?\s*$/;
const HAS_DELIMITER = /[,;\t|]|^"?sep=/;
const OPENS_QUOTE = /(?:^|[,;\t|]) *"/;
/** Of a column that the header leaves unnamed. */
const MADE_UP_NAME = /^column\d+$/;
/** A line with an id in one of these columns is a row, however much its other cells look like units. */
const ID_FIELDS = ['id', 'sensor', 'device'];

/** Whether `file` can be read only once. */
export function isStream(file: string): boolean {
  if (file === '-') return true;
  const stats = statSync(file, { throwIfNoEntry: false });
  return !!stats && (stats.isFIFO() || stats.isSocket() || stats.isCharacterDevice());
}

export const nameOf = (file: string): string => (file === '-' ? 'standard input' : file);

/** `onBad` hears of each line that is skipped because it is not valid text. */
export async function openInput(
  file: string,
  options: InputOptions,
  onBad: (problem: string) => void,
): Promise<Input> {
  const format = options.readAs ?? (options.columns || options.delimiter ? 'csv' : undefined);
  if (format === 'lines') return { lines: readLines(file, options.encoding, onBad) };

  const read = (onInvalid: typeof onBad) => without(CODE_FENCE, readLines(file, options.encoding, onInvalid));
  const source = read(onBad);
  const first = await source.next();
  if (first.done) return { lines: source };
  const lines = prepend([first.value], source);
  const isPayload = ({ text }: Line): boolean => JSON_START.test(text);
  if (!format && isPayload(first.value)) return { lines: without(COMMENT, lines) };
  if (!format && ONE_NUMBER.test(first.value.text)) return { lines };

  const blocks = blocksOf(lines, isStream(file));
  const head: Line[] = [];
  const allLines = () => flatten(prepend([head], blocks));
  const asLines = (notTable?: string): Input => ({ lines: allLines(), notTable });
  // A slow pipe may have sent only a header so far.
  do {
    const next = await blocks.next();
    if (next.done) break;
    for (const line of next.value) head.push(line);
    if (!format && head.some(isPayload)) return { lines: without(COMMENT, allLines()) };
    if (!format && !head.some(({ text }) => HAS_DELIMITER.test(text))) return asLines();
  } while (
    head.length < 50 &&
    !head.some(({ text }, index) => index > 0 && /(?:^|[,;\t|]) *"?-?\d/.test(text))
  );

  const split = await loadCsvSplitter();
  const gridOf = (block: Line[], delimiter?: string): Grid =>
    split(textOf(block), { delimiter, width: options.columns?.length, firstLine: block[0]!.number });
  let found: Layout;
  let rows: CsvLine[];
  try {
    [found, rows] = findLayout(gridOf(head, options.delimiter), { ...options, idFields: ID_FIELDS });
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    if (format) throw new FreshetError(`${nameOf(file)}: ${error.message}`);
    return asLines(error.message);
  }
  const isTable =
    found.names.length > 1 && rows.some((row) => hasNumbers(row) || row.cells.length === found.names.length);
  if (!format && !isTable) return asLines();

  const layout = { ...found, names: options.columns ?? withoutCapitals(found.names) };
  const header = found.names.map((name) => name.replace(MADE_UP_NAME, ''));
  /** The rows of `rest`, whose traits are added to the layout a block ahead. */
  async function* rowsOf(rest: AsyncIterable<Line[]>): AsyncGenerator<CsvLine[]> {
    for await (const block of rest) {
      const { lines } = tableOf(header, gridOf(block, layout.delimiter).lines);
      layout.names = withUsedColumns({ names: layout.names, lines });
      survey(layout.traits, lines);
      yield lines;
    }
  }
  if (isStream(file)) return { layout, rows: flatten(prepend([rows], rowsOf(blocks))) };

  // The last row of a file may settle how its first is read, so a file is surveyed to its end, and then read again.
  for await (const surveyed of rowsOf(blocks)) void surveyed;
  const again = blocksOf(
    read(() => {}),
    false,
  );
  await again.next();
  return { layout, rows: flatten(prepend([rows], rowsOf(again))) };
}

/** A header that is all in capitals says nothing about the case of its names. */
function withoutCapitals(names: readonly string[]): readonly string[] {
  const isCapitals = names.every((name) => name === name.toUpperCase() || MADE_UP_NAME.test(name));
  return isCapitals ? names.map((name) => name.toLowerCase()) : names;
}

/** Lines that were skipped become empty ones, so that the others keep their numbers. */
function textOf(block: Line[]): string {
  const cut = block.find(({ truncated }) => truncated);
  if (cut) throw new Rejection(`line ${cut.number} is over 16 MB long`);
  return block
    .map(({ number, text }, i) => '\n'.repeat(number - (block[i - 1]?.number ?? number)) + text)
    .join('');
}

/** Groups lines into blocks that do not end inside a quoted cell. */
async function* blocksOf(lines: AsyncIterator<Line>, isLive: boolean): AsyncGenerator<Line[]> {
  let next = lines.next();
  for (let first = await next; !first.done; first = await next) {
    const block: Line[] = [];
    const late = isLive && delay(BLOCK_MS, undefined, { ref: false });
    let length = 0;
    let isQuoted = false;
    let read: IteratorResult<Line> | undefined = first;
    while (read && !read.done) {
      const text: string = read.value.text;
      block.push(read.value);
      length += text.length + 1;
      if ((isQuoted || OPENS_QUOTE.test(text)) && text.split('"').length % 2 === 0) isQuoted = !isQuoted;
      next = lines.next();
      // A failure is thrown where `next` is awaited, which may be after the block has been used.
      next.catch(() => {});
      if (length > (isQuoted ? MAX_BLOCK_LENGTH : BLOCK_LENGTH)) break;
      read = await (late && !isQuoted ? Promise.race([next, late]) : next);
    }
    yield block;
  }
}

async function* without(pattern: RegExp, lines: AsyncIterable<Line>): AsyncGenerator<Line> {
  for await (const line of lines) if (!pattern.test(line.text)) yield line;
}

async function* prepend<T>(first: T[], rest: AsyncIterable<T>): AsyncGenerator<T> {
  yield* first;
  yield* rest;
}

async function* flatten<T>(blocks: AsyncIterable<T[]>): AsyncGenerator<T> {
  for await (const block of blocks) yield* block;
}
