// Tells a line of units below a header from a first row of data. In doubt it is data: a line of units that is
// taken for a row can be seen, but a row that is taken for units is lost.
import { checkLength } from '../limits.js';
import { isMissing } from './cells.js';
import { hasNumbers, isTimeName, type Table } from './table.js';

const BRACKETED = /^[[(](.*)[\])]$/;
const SI = String.raw`[nµμumcdhkMG]?(?:m|g|s|A|V|W|Wh|Ah|VAr?|var|J|N|Nm|Pa|Hz|[lL]|S|T|Ω|[oO]hms?|bar|mol|B)`;
const OTHER = String.raw`[CFK]|Cel|[dD]eg ?[CF]?|RH|pH|pp[mbt]|lx|lux|dB[mA]?|rpm|psi|sec|min|h|ft|in|mph|kph|inHg|mmHg|NTU`;
const SYMBOL = String.raw`(?:${SI}|${OTHER})(?:\^?[23²³])?`;
const UNIT = new RegExp(String.raw`^(?:[°º%‰℃℉].{0,4}|(?:${SYMBOL}|1)(?:[/·]${SYMBOL})+|${SYMBOL})$`);

function unitIn(cell: string): string {
  const text = cell.replace(BRACKETED, '$1');
  return isMissing(text) ? '' : text;
}

/** Takes a line of units out of the table's lines, if the first is one. */
export function withUnits(table: Table, idColumns: readonly number[]): Table {
  const [first, ...rest] = table.lines;
  if (!first || !rest.some(hasNumbers)) return table;
  const units = first.cells.map(unitIn);
  if (hasNumbers({ ...first, cells: units })) return table;

  const isUnit = (cell: string, column: number): boolean =>
    BRACKETED.test(cell) ||
    (isTimeName(table.names[column] ?? '')
      ? !/\d/.test(cell)
      : !idColumns.includes(column) && UNIT.test(cell));
  const verdicts = first.cells.flatMap((cell, column) => (units[column] ? [isUnit(cell, column)] : []));
  if (2 * verdicts.filter(Boolean).length <= verdicts.length) return table;
  return { ...table, units: units.map((unit) => checkLength(unit, 'unit')), lines: rest };
}
