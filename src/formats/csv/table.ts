// Finds the table in a CSV file: its header below any title, and the lines that belong to it.
import { Rejection } from '../../platform/errors.js';
import { checkLength, quote } from '../limits.js';
import { isTimeKey } from '../time.js';
import type { CsvLine } from './split.js';

export interface Table {
  /** A column that has neither a name nor any content is `''`. */
  names: readonly string[];
  /** The text has a line of names, below which there may be one of units. */
  hasHeader?: boolean;
  /** For each column, from a line of units below the header. */
  units?: readonly string[];
  lines: CsvLine[];
}

const MAX_CELLS = 4_000_000;
/** How far down a header is looked for. */
const MAX_TITLE_LINES = 50;
/** As in `1.3.2024`. */
const MIN_TIME_LENGTH = 8;
const NUMBER_OR_DATE =
  /^(?:[-+]?\d|(?:\d\d?[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d\d?, )\d\d)[\d.,:/ TZ+-]*(?: [AP]M| UTC)?$/;

/** Names that mark a line as the header, besides those of a time. */
export interface HeaderHints {
  /** Columns that an option names. */
  named: readonly string[];
  /** Likely names of a first column. Further along a line they may be values, as `sensor` is of a type. */
  leading?: readonly string[];
}

export function findTable(
  lines: CsvLine[],
  columns?: readonly string[],
  hints: HeaderHints = { named: [] },
): Table {
  if (columns) {
    const header = lines.findIndex((line) => repeats(line, columns));
    const isTitle = (line: CsvLine): boolean => filled(line) < columns.length || isComment(line);
    const hasHeader = header >= 0 && lines.slice(0, header).every(isTitle);
    return {
      names: columns,
      hasHeader,
      lines: tableOf(columns, hasHeader ? lines.slice(header) : lines).lines,
    };
  }
  const top = lines.slice(0, MAX_TITLE_LINES);
  const start = headerByNames(top, headerByShape(top), hints);
  const header = lines[start];
  if (!header) return { names: [], lines: [] };
  checkHeader(header);
  const table = tableOf(header.cells, lines.slice(start + 1));
  return { names: withUsedColumns(table), hasHeader: true, lines: table.lines };
}

/** Names each column that has content and no name. */
export const withUsedColumns = ({ names, lines }: Table): string[] =>
  names.map(
    (name, column) => name || (lines.some(({ cells }) => cells[column]) ? `column${column + 1}` : ''),
  );

/** Says what is wrong with a line that does not have one cell for each column. */
export function checkWidth({ cells }: CsvLine, names: readonly string[]): void {
  const needed = names.findLastIndex(Boolean) + 1;
  if (cells.length >= needed && !cells.slice(needed).some(Boolean)) return;
  const hint = cells.length > needed ? ': put quotes around a value that holds the delimiter' : '';
  throw new Rejection(`it has ${cells.length} cells for ${needed} columns${hint}`);
}

export function tableOf(names: readonly string[], lines: CsvLine[]): Table {
  if (lines.length * names.length > MAX_CELLS) throw new Rejection(`it has more than ${MAX_CELLS} cells`);
  // Files that were joined, and loggers that restart, repeat the header.
  return { names, lines: lines.filter((line) => !repeats(line, names) && !isComment(line)) };
}

const repeats = ({ cells }: CsvLine, names: readonly string[]): boolean =>
  names.every((name, column) => cells[column]?.toLowerCase() === name.toLowerCase());

const filled = (line: CsvLine): number => line.cells.filter(Boolean).length;

export const isNumberOrDate = (cell: string): boolean => NUMBER_OR_DATE.test(cell);

export const hasNumbers = (line: CsvLine): boolean => line.cells.some(isNumberOrDate);

/** `#1` may be an id, and `#` the name of a column. */
const isComment = ({ cells }: CsvLine): boolean => cells[0]?.startsWith('# ') ?? false;

/** The header is the first line that is not a title, below any narrower block that an empty line sets apart. */
function headerByShape(lines: CsvLine[]): number {
  const widest = Math.max(...lines.map(filled));
  const afterBlock = lines.findIndex((line, index) => {
    const followsGap = line.number > (lines[index - 1]?.number ?? Infinity) + 1;
    return followsGap && lines.slice(0, index).every((above) => filled(above) < filled(line));
  });

  function isTitle(line: CsvLine, index: number): boolean {
    if (isComment(line)) return true;
    if (filled(line) === widest) return false;
    if (filled(line) === 1 || line.cells[0]?.endsWith(':')) return true;
    // Headings over groups of columns: the line below is fuller, and is all text.
    const [next, ...rest] = lines.slice(index + 1);
    return !!next && !hasNumbers(next) && filled(next) - filled(line) >= (rest.some(hasNumbers) ? 1 : 2);
  }

  const index = lines.findIndex((line, index) => index >= afterBlock && !isTitle(line, index));
  return Math.max(0, index);
}

/** Corrects a guess by shape, to which a title that holds the delimiter looks like a header. */
function headerByNames(lines: CsvLine[], guess: number, { named, leading = [] }: HeaderHints): number {
  const guessed = lines[guess];
  if (!guessed || (!hasNumbers(guessed) && guessed.cells.some(isTimeKey))) return guess;

  // A line that starts with a number is a row, so no header below it is the first.
  const firstRow = lines.findIndex(({ cells }, index) => index >= guess && isNumberOrDate(cells[0] ?? ''));
  const candidates = lines.slice(guess, firstRow < 0 ? -1 : firstRow);
  // A header whose last columns have no name looks like headings over the first row.
  const [above, below] = [lines[guess - 1], lines[guess + 1]];
  const headsNumbers = !hasNumbers(guessed) && !!below && hasNumbers(below);
  if (
    !headsNumbers &&
    above?.number === guessed.number - 1 &&
    filled(above) > 1 &&
    above.cells.length >= guessed.cells.length
  )
    candidates.push(above);

  function namesTime(line: CsvLine): boolean {
    const column = line.cells.findIndex(isTimeKey);
    const below = lines.slice(lines.indexOf(line) + 1).map(({ cells }) => cells[column] ?? '');
    return below.some((cell) => cell.length >= MIN_TIME_LENGTH && isNumberOrDate(cell));
  }
  const namesKey = ({ cells }: CsvLine): boolean =>
    named.some((name) => columnOf(cells, name) >= 0) || leading.some((name) => columnOf(cells, name) === 0);

  const texts = candidates.filter((line) => filled(line) > 1 && !hasNumbers(line) && !isComment(line));
  return lines.indexOf(texts.find(namesTime) ?? texts.find(namesKey) ?? guessed);
}

function checkHeader({ number, cells }: CsvLine): void {
  const value = cells.find(isNumberOrDate);
  if (value !== undefined && !cells.some(isTimeKey)) {
    throw new Rejection(
      `line ${number} holds ${quote(value)}, so it is not a header: add one, or give the option "columns"`,
    );
  }
  const seen = new Set<string>();
  for (const name of cells.filter(Boolean)) {
    if (seen.has(name)) throw new Rejection(`line ${number} names the column ${quote(name)} twice`);
    seen.add(checkLength(name, 'name'));
  }
}

/** Finds a column that an option names. A header's letter case does not matter. */
export function columnOf(names: readonly string[], wanted: string): number {
  if (names.includes(wanted)) return names.indexOf(wanted);
  return names.findIndex((name) => name.toLowerCase() === wanted.toLowerCase());
}

/** Puts the line's number before what `read` rejects. */
export function inLine<T>(line: CsvLine, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof Rejection ? new Rejection(`line ${line.number}: ${error.message}`) : error;
  }
}
