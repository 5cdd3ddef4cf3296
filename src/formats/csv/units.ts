// Tells a line of units below a header from a first row of data. In doubt it is data: a line of units that is
// taken for a row can be seen, but a row that is taken for units is lost.
import { checkLength } from '../limits.js';
import { isMissing, isMissingName } from './cells.js';
import { hasNumbers, isNumberOrDate, type Table } from './table.js';

const BRACKETED = /^[[(](.*)[\])]$/;
const SI = String.raw`[nµμumcdhkMG]?(?:m|g|s|A|V|W|Wh|Ah|VAr?|var|J|N|Nm|Pa|Hz|[lL]|S|T|Ω|[oO]hms?|bar|mol|B)`;
const OTHER = String.raw`[CFK]|Cel|[dD]eg ?[CF]?|RH|pH|pp[mbt]|lx|lux|dB[mA]?|rpm|psi|sec|min|h|ft|in|mph|kph|inHg|mmHg|NTU`;
const SYMBOL = String.raw`(?:${SI}|${OTHER})(?:\^?[23²³])?`;
const UNIT = new RegExp(String.raw`^(?:[°º%‰℃℉].{0,4}|(?:${SYMBOL}|1)(?:[/·]${SYMBOL})+|${SYMBOL})$`);

function unitIn(cell: string): string {
  const text = cell.replace(BRACKETED, '$1');
  return isMissing(text) ? '' : text;
}

const isName = (cell: string): boolean => !isMissingName(cell) && !BRACKETED.test(cell);

/** Takes a line of units out of the table's lines, if the first is one. `timeColumn` may be -1. */
export function withUnits(table: Table, idColumns: readonly number[], timeColumn: number): Table {
  const [first, ...rest] = table.lines;
  if (!table.hasHeader || !first || !rest.some(hasNumbers)) return table;
  const { cells } = first;
  const units = cells.map(unitIn);
  const namesSensor = idColumns.some((column) => isName(cells[column] ?? ''));
  if (namesSensor || units.some(isNumberOrDate)) return table;

  // Above text, `A` or `C` is as likely a value as a unit.
  const aboveNumbers = cells.filter(
    (cell, column) =>
      BRACKETED.test(cell) ||
      (units[column] &&
        column !== timeColumn &&
        rest.some((line) => isNumberOrDate(line.cells[column] ?? ''))),
  );
  const known = aboveNumbers.filter((cell) => BRACKETED.test(cell) || UNIT.test(cell)).length;
  // Without a time it is hardly a row, unless it repeats one word such as `ERR`.
  const lacksTime = timeColumn >= 0 && !/\d/.test(cells[timeColumn] ?? '');
  // Dashes for "no unit", in a table whose rows have an id or a time.
  const isBlank = !units.some(Boolean) && Math.max(timeColumn, ...idColumns) >= 0;
  const isUnits = isBlank || 2 * known > aboveNumbers.length || (lacksTime && new Set(aboveNumbers).size > 1);
  return isUnits ? { ...table, units: units.map((unit) => checkLength(unit, 'unit')), lines: rest } : table;
}
