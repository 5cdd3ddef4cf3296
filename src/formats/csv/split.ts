// Splits CSV into cells. Papa Parse does the work, and is loaded when it is first needed.
import { Rejection } from '../../platform/errors.js';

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

/** `width` is the number of columns, and `firstLine` the number of the text's first line. */
export type CsvSplitter = (
  text: string,
  hints: { delimiter?: string; width?: number; firstLine?: number },
) => Grid;

/** In order of preference. The comma is last because it also occurs in numbers and in prose. */
const DELIMITERS = ['\t', ';', '|', ','];
/** Excel's way of naming the delimiter. */
const SEP_LINE = /^"?sep=(.)"?[,;\t]*(?=[\r\n]|$)/i;
const SAMPLE_LENGTH = 16_384;
const MAX_COLUMNS = 16_384;

export async function loadCsvSplitter(): Promise<CsvSplitter> {
  const { default: Papa } = await import('papaparse');
  const parse = (text: string, delimiter: string) =>
    Papa.parse<string[]>(withStrictQuotes(text, delimiter), { delimiter, newline: '\n' });

  /** Takes the delimiter that gives the most lines one width. Titles and decimal commas mislead Papa's own guess. */
  function parseByBest(text: string, width = 0) {
    const sample = text.slice(0, SAMPLE_LENGTH);
    let best;
    let most = 0;
    for (const delimiter of DELIMITERS) {
      if (!sample.includes(delimiter) || (width === 1 && delimiter === ',')) continue;
      const result = parse(sample, delimiter);
      const linesByWidth: number[] = [];
      for (const { length } of result.data) {
        const lines = (linesByWidth[length] = (linesByWidth[length] ?? 0) + 1);
        if (length >= Math.max(2, width) && lines > most) [best, most] = [result, lines];
      }
      if (most >= result.data.length - Number(sample.endsWith('\n'))) break;
    }
    return best && sample === text ? best : parse(text, best?.meta.delimiter ?? (width === 1 ? '\t' : ','));
  }

  return (given, { delimiter = SEP_LINE.exec(given)?.[1], width, firstLine = 1 }) => {
    if (given.startsWith('PK\x03\x04')) throw new Rejection('it is a workbook or a zip file: save it as CSV');
    const text = given.replace(SEP_LINE, '').replace(/\r\n?/g, '\n');
    const { data, errors, meta } = delimiter ? parse(text, delimiter) : parseByBest(text, width);
    const lines: CsvLine[] = [];
    let number = firstLine - 1;
    for (const [row, record] of data.entries()) {
      number++;
      if (row === errors[0]?.row) throw new Rejection(`line ${number} opens a quote that is not closed`);
      if (record.length > MAX_COLUMNS)
        throw new Rejection(`line ${number} has more than ${MAX_COLUMNS} columns`);
      for (const cell of record) if (cell.includes('\n')) number += cell.split('\n').length - 1;
      const cells = record.map((cell) => cell.trim());
      if (cells.some(Boolean)) lines.push({ number, cells });
    }
    return { delimiter: meta.delimiter, lines };
  };
}

/** Rewrites two things that people type and Papa misreads: spaces around a quoted cell, and `"A" wing`. */
function withStrictQuotes(text: string, delimiter: string): string {
  if (!text.includes('"')) return text;
  const ends = `\\n\\u${delimiter.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const cell = new RegExp(`(?<![^${ends}])${delimiter === ' ' ? '' : ' *'}((?:"[^"]*")+)([^${ends}]*)`, 'g');
  return text.replace(cell, (all, quoted: string, rest: string) => {
    if (rest.trim() === '') return quoted;
    return quoted.includes('\n') ? all : `"${all.replaceAll('"', '""')}"`;
  });
}
