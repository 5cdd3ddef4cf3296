// Splits CSV into cells, finding out which delimiter it uses.
import { Rejection } from 'freshet';

export interface CsvLine {
  /** The line of the text on which it ends, from 1. */
  number: number;
  cells: string[];
}

export interface Grid {
  delimiter: string;
  /** Without the empty ones. */
  lines: CsvLine[];
}

/** `width` is the number of columns, where the caller knows it. */
export type CsvSplitter = (text: string, hints: { delimiter?: string; width?: number }) => Grid;

/** In order of preference. The comma is last because it also occurs in numbers and in prose. */
const DELIMITERS = ['\t', ';', '|', ','];
/** Excel's way of naming the delimiter. */
const SEP_LINE = /^"?sep=(.)"?(?=[\r\n])/i;
const SAMPLE_LENGTH = 16_384;
const MAX_COLUMNS = 16_384;

const LENIENT = { relax_column_count: true, relax_quotes: true, skip_empty_lines: true, trim: true };

export async function loadCsvSplitter(): Promise<CsvSplitter> {
  const { parse, CsvError } = await import('csv-parse/sync');

  function split(text: string, delimiter: string): CsvLine[] {
    const lines: CsvLine[] = [];
    const add = (record: string[], number: number): null => {
      if (record.length > MAX_COLUMNS)
        throw new Rejection(`line ${number} has more than ${MAX_COLUMNS} columns`);
      const cells = record.map((cell) => cell.trim());
      if (cells.some(Boolean)) lines.push({ number, cells });
      return null;
    };
    // Most devices quote nothing, and setting up the full parser costs more than reading their one line.
    if (!text.includes('"')) text.split('\n').forEach((line, index) => add(line.split(delimiter), index + 1));
    else parse(text, { ...LENIENT, delimiter, on_record: (record, at) => add(record, at.lines) });
    return lines;
  }

  return (given, hints) => {
    if (given.startsWith('PK\x03\x04')) throw new Rejection('it is a workbook or a zip file: save it as CSV');
    const text = given.replace(SEP_LINE, '').replace(/\r\n?/g, '\n');
    const delimiter = hints.delimiter ?? SEP_LINE.exec(given)?.[1] ?? guessDelimiter(text, hints.width);
    try {
      return { delimiter, lines: split(text, delimiter) };
    } catch (error) {
      if (!(error instanceof CsvError)) throw error;
      throw new Rejection(`malformed CSV: ${error.message.slice(0, 200)}`);
    }
  };
}

/** The one that cuts the most lines into the same number of cells. */
function guessDelimiter(text: string, width: number | undefined): string {
  const sample = text
    .slice(0, SAMPLE_LENGTH)
    .replace(/"[^"]*"/g, '')
    .split('\n');
  let best = { delimiter: width === 1 ? '\t' : ',', lines: 0 };
  for (const delimiter of DELIMITERS) {
    const linesByWidth = new Map<number, number>();
    for (const line of sample) {
      const cells = line.split(delimiter).length;
      if (cells < Math.max(2, width ?? 0) || (width === 1 && delimiter === ',')) continue;
      const lines = (linesByWidth.get(cells) ?? 0) + 1;
      linesByWidth.set(cells, lines);
      if (lines > best.lines) best = { delimiter, lines };
    }
  }
  return best.delimiter;
}
