// Reads cells as spreadsheets write them, in any country's number format.
import { Rejection } from '../../platform/errors.js';
import { quote } from '../limits.js';
import { DATE_ORDERS, dateOrderOf } from '../time.js';
import type { CsvLine } from './split.js';

export type Cell = number | string | boolean | null;
const MARKS = ['.', ','] as const;
export type DecimalMark = (typeof MARKS)[number];

/** What a column's cells show beyond doubt: that it holds numbers, a decimal mark, an order of day and month. */
export const TRAITS = ['number', ...MARKS, ...DATE_ORDERS] as const;
export type Trait = (typeof TRAITS)[number];

/** The last form is a spreadsheet's error, such as `#DIV/0!`. */
const MISSING = /^(?:|null|[+-]?(?:nan|inf|infinity)|#?n\/a|#[a-z/0]+[!?])$/i;
const DASH = /^[-–—?]$/;

export const isMissingName = (text: string): boolean => MISSING.test(text) || DASH.test(text);

/** Among numbers. Elsewhere `NA` may be Namibia. */
export const isMissing = (text: string): boolean => isMissingName(text) || text === 'NA' || text === 'None';

/** As in plain JSON, `0012`, `12e3` and runs of 16 digits are ids and stay text, while `00.412` is a number. */
function numberPattern(mark: string, group: string): RegExp {
  const whole = String.raw`0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[${group} \u00a0\u202f'’]\d{3}){1,4}`;
  const fraction = String.raw`[${mark}]\d+(?:[eE][+-]?\d{1,2})?`;
  return new RegExp(String.raw`^[-+−]?(?:(?:${whole})(?:${fraction}|[eE][+-]\d{1,2})?|\d{0,15}${fraction})$`);
}

const NUMBER = { '.': numberPattern('.', ','), ',': numberPattern(',', '.') };

/** Most cells: a number that can be read in only one way. */
const PLAIN_NUMBER = /^-?(?:0|[1-9]\d{0,14})(?:\.(?!\d{3}$)\d+)?$/;

function toNumber(text: string, mark: DecimalMark): number {
  const bare = text.replace('−', '-').replace(mark === '.' ? /[^\d.eE+-]/g : /[^\d,eE+-]/g, '');
  return Number(bare.replace(',', '.'));
}

const YEAR_NOT_FIRST = /^\d\d?[-/.]\d\d?[-/.]\d\d/;

function traitOf(text: string): Trait | undefined {
  const byPoint = NUMBER['.'].test(text);
  if (byPoint !== NUMBER[','].test(text)) return byPoint ? '.' : ',';
  if (byPoint) return 'number';
  const order = YEAR_NOT_FIRST.test(text) ? dateOrderOf(text) : undefined;
  return order === 'ambiguous' ? undefined : order;
}

/** Adds what `lines` show to the traits of each column. */
export function survey(traits: Trait[][], lines: readonly CsvLine[]): void {
  for (const [column, known] of traits.entries()) {
    for (const { cells } of lines) {
      const trait = traitOf(cells[column] ?? '');
      if (trait && !known.includes(trait)) known.push(trait);
    }
  }
}

/** The one of `rivals` that is among `traits`, if no other is. */
export function settled<T extends Trait>(rivals: readonly T[], traits: readonly Trait[] = []): T | undefined {
  const [first, other] = rivals.filter((rival) => traits.includes(rival));
  return other ? undefined : first;
}

/** Returns the reader of a table's cells. A number that could be read in two ways follows its column. */
export function cellReader(traits: Trait[][], delimiter: string, decimal?: DecimalMark) {
  let shown: Trait[] | undefined;

  function markOfAmbiguous(text: string, column: number): DecimalMark {
    const ofColumn = settled(MARKS, traits[column]);
    if (ofColumn) return ofColumn;
    shown ??= MARKS.filter((mark) => traits.some((column) => column.includes(mark)));
    const written = text.includes(',') ? ',' : '.';
    if (shown.length ? settled(MARKS, shown) === written : written === '.' || delimiter === ';')
      return written;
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

  return (text: string, column: number): Cell => {
    if (!decimal && PLAIN_NUMBER.test(text)) return Number(text);
    const amongNumbers = traits[column]?.some(
      (trait) => trait === 'number' || trait === '.' || trait === ',',
    );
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
