// Reads cells as spreadsheets write them, in any country's number format.
import { Rejection, z } from 'freshet';
import { quote, readTime, type TimeFrame } from 'freshet/formats';
import type { Table } from './table.js';

export type Cell = number | string | boolean | null;
type DecimalMark = '.' | ',';

export const formatOptions = {
  delimiter: z
    .string()
    .length(1)
    .optional()
    .describe('The cell separator. Default: whichever of comma, semicolon, tab and `|` fits.'),
  decimal: z
    .enum(['.', ','])
    .optional()
    .describe('The decimal mark. Default: the one that the numbers show.'),
};

/** The last form is a spreadsheet's error, such as `#DIV/0!`. */
const MISSING = /^(?:|null|[+-]?(?:nan|inf|infinity)|#?n\/a|#[a-z/0]+[!?])$/i;
const DASH = /^[-–—?]$/;

export const isMissingName = (text: string): boolean => MISSING.test(text) || DASH.test(text);

/** Among numbers. Elsewhere `NA` may be Namibia. */
export const isMissing = (text: string): boolean => isMissingName(text) || text === 'NA' || text === 'None';

/** As in plain JSON, `0012`, `12e3` and runs of 16 digits are ids, and stay text. */
function numberPattern(mark: string, group: string): RegExp {
  const whole = String.raw`0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[${group} \u00a0\u202f'’]\d{3}){1,4}`;
  const fraction = String.raw`[${mark}]\d+(?:[eE][+-]?\d{1,2})?`;
  return new RegExp(String.raw`^[-+−]?(?:(?:${whole})(?:${fraction}|[eE][+-]\d{1,2})?|${fraction})$`);
}

const NUMBER = { '.': numberPattern('.', ','), ',': numberPattern(',', '.') };

function toNumber(text: string, mark: DecimalMark): number {
  const bare = text.replace('−', '-').replace(mark === '.' ? /[^\d.eE+-]/g : /[^\d,eE+-]/g, '');
  return Number(bare.replace(',', '.'));
}

/** Returns the reader of a table's cells. A number that could be read in two ways follows its column. */
export function cellReader(
  { names, lines }: Table,
  delimiter: string,
  decimal: DecimalMark | undefined,
): (text: string, column: number) => Cell {
  const columns = names.map((_, column) => survey(lines.map(({ cells }) => cells[column] ?? '')));
  const shown = new Set(columns.flatMap(({ marks }) => [...marks]));

  function markOfAmbiguous(text: string, column: number): DecimalMark {
    const [ofColumn, other] = columns[column]?.marks ?? [];
    if (ofColumn && !other) return ofColumn;
    const written = text.includes(',') ? ',' : '.';
    const isUsual =
      shown.size === 0 ? written === '.' || delimiter === ';' : shown.size === 1 && shown.has(written);
    if (isUsual) return written;
    throw new Rejection(
      `${quote(text)} may hold a decimal mark or a thousands separator: give the option "decimal"`,
    );
  }

  function readNumber(text: string, column: number): number | undefined {
    const byPoint = decimal !== ',' && NUMBER['.'].test(text);
    const byComma = decimal !== '.' && NUMBER[','].test(text);
    if (byPoint && byComma && /[.,]/.test(text)) return toNumber(text, markOfAmbiguous(text, column));
    return byPoint || byComma ? toNumber(text, byPoint ? '.' : ',') : undefined;
  }

  return (text, column) => {
    const amongNumbers = columns[column]?.hasNumbers;
    if (amongNumbers ? isMissing(text) : MISSING.test(text)) return null;
    if (/^(?:true|false)$/i.test(text)) return text.toLowerCase() === 'true';
    return (
      readNumber(withPlainDigits(text), column) ??
      (amongNumbers ? readNumber(withLeadingMinus(text), column) : undefined) ??
      text
    );
  };
}

const withPlainDigits = (text: string): string => text.replace(/[＋-９]/g, (char) => char.normalize('NFKC'));

/** Accounting formats write -5 as `(5)` or `5-`. */
const withLeadingMinus = (text: string): string => text.replace(/^\((.+)\)$|^(.+)-$/, '-$1$2');

/** Which decimal marks a column shows beyond doubt. */
function survey(cells: string[]): { marks: Set<DecimalMark>; hasNumbers: boolean } {
  const marks = new Set<DecimalMark>();
  let hasNumbers = false;
  for (const text of cells) {
    const byPoint = NUMBER['.'].test(text);
    const byComma = NUMBER[','].test(text);
    if (byPoint !== byComma) marks.add(byPoint ? '.' : ',');
    hasNumbers ||= byPoint || byComma;
  }
  return { marks, hasNumbers };
}

const YEAR_FIRST = /^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)(?:[T ]|$)/;
const DAY_FIRST = /^(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d{4})(?: |$)/;
const CLOCK = /^(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?$/;

/** Reads the times of plain JSON, and the other spellings that leave no doubt about day and month. */
export function readTimeCell(text: string, frame: TimeFrame): number {
  const time = readTime(text.replace(',', '.'), frame) ?? readTime(toIso(text), frame);
  if (time !== undefined) return time;
  throw new Rejection(
    `${quote(text)} is not a usable time: write 2024-03-31 14:05:00 or epoch time, or set the option "time" to "arrival"`,
  );
}

function toIso(text: string): string | undefined {
  const date = YEAR_FIRST.exec(text) ?? DAY_FIRST.exec(text);
  const clock = date && CLOCK.exec(text.slice(date[0].length) || '0:00');
  if (!clock) return undefined;
  const { year, month = '', day = '' } = date.groups ?? {};
  const [, hour = '', minute, seconds = ':00', zone = ''] = clock;
  const offset = zone.replace('UTC', 'Z').replace(/^[+-]\d\d$/, '$&:00');
  const two = (digits: string): string => digits.padStart(2, '0');
  return `${year}-${two(month)}-${two(day)}T${two(hour)}:${minute}${seconds.replace(',', '.')}${offset}`;
}
