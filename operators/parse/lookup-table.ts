// The table that `annotate` looks keys up in.
import { Rejection } from 'freshet';
import {
  type Cell,
  cellReader,
  checkWidth,
  columnOf,
  type CsvLine,
  type CsvSplitter,
  findTable,
  inLine,
  numberOrText,
  quote,
  survey,
  type Table,
  type Trait,
  withUnits,
} from 'freshet/formats';

/** One key's columns, ready to add to a row and to a reading. */
export interface Annotation {
  values: Record<string, Cell>;
  fields: Record<string, string>;
}

export type LookupTable = Map<string, Annotation>;

export interface LookupFormat {
  by?: string;
  keyColumn?: string;
  columns?: readonly string[];
  select?: readonly string[];
  delimiter?: string;
  decimal?: '.' | ',';
}

/** A column's name, its value, and its text as written. */
type Entry = [name: string, value: Cell, text: string];

function annotationOf(entries: Entry[]): Annotation {
  return {
    values: Object.fromEntries(entries.map(([name, value]) => [name, value])),
    fields: Object.fromEntries(
      entries.filter(([, value]) => value !== null).map(([name, , text]) => [name, text]),
    ),
  };
}

export function lookupFromObject(table: Readonly<Record<string, Record<string, Cell>>>): LookupTable {
  return new Map(
    Object.entries(table).map(([key, columns]) => [
      key,
      annotationOf(Object.entries(columns).map(([name, value]) => [name, value, String(value)])),
    ]),
  );
}

export function lookupFromText(text: string, split: CsvSplitter, format: LookupFormat): LookupTable {
  const { delimiter, lines } = split(text, { delimiter: format.delimiter });
  const found = format.columns ? headerless(lines, format.columns) : withHeader(lines, format);
  const { names } = found;
  if (found.lines.length === 0) throw new Rejection('it has no rows');
  if (names.filter(Boolean).length < 2) throw new Rejection('it has one column, and needs a key and a value');
  const keyColumn = findKeyColumn(names, format);
  const table = withUnits(found, [keyColumn], -1);
  const traits = names.map((): Trait[] => []);
  survey(traits, table.lines);
  const added =
    format.select?.map((name) => ({ name, column: requireColumn(names, name) })) ??
    names
      .map((name, column) => ({ name, column }))
      .filter(({ name, column }) => name && column !== keyColumn);
  const readCell = cellReader(traits, delimiter, format.decimal);

  const lookup: LookupTable = new Map();
  for (const line of table.lines) {
    inLine(line, () => {
      checkWidth(line, names);
      const key = line.cells[keyColumn];
      if (!key) throw new Rejection('its key is empty');
      const annotation = annotationOf(
        added.map(({ name, column }): Entry => {
          const cell = line.cells[column] ?? '';
          const value = readCell(cell, column);
          return [name, value, typeof value === 'number' && cell.includes(',') ? String(value) : cell];
        }),
      );
      const earlier = lookup.get(key);
      if (earlier && JSON.stringify(earlier.values) !== JSON.stringify(annotation.values)) {
        throw new Rejection(
          `the key ${quote(key)} was given before, with other values (keys are read from the column ${quote(names[keyColumn] ?? '')})`,
        );
      }
      lookup.set(key, annotation);
    });
  }
  return lookup;
}

/** The keys by the number that a parser makes of them, which does not tell `1.10` from `1.1`. */
export function numericKeys(lookup: LookupTable): Map<number, string[]> {
  const keysOfNumber = new Map<number, string[]>();
  for (const key of lookup.keys()) {
    const number = numberOrText(key);
    if (typeof number !== 'number') continue;
    const earlier = keysOfNumber.get(number);
    if (earlier) earlier.push(key);
    else keysOfNumber.set(number, [key]);
  }
  return keysOfNumber;
}

function findKeyColumn(names: readonly string[], { keyColumn, by = 'sensor' }: LookupFormat): number {
  if (keyColumn !== undefined) return requireColumn(names, keyColumn);
  const column = columnOf(names, by);
  return column >= 0 ? column : names.findIndex(Boolean);
}

function requireColumn(names: readonly string[], name: string): number {
  const column = columnOf(names, name);
  if (column >= 0) return column;
  throw new Rejection(`it has no column ${quote(name)}, only ${names.map(quote).join(', ')}`);
}

const hasKeyPrefix = ({ cells }: CsvLine): boolean => /.:./.test(cells[0] ?? '');

function withHeader(lines: CsvLine[], { keyColumn, by = 'sensor', select = [] }: LookupFormat): Table {
  if (lines.length > 0 && lines.every(hasKeyPrefix)) {
    throw new Rejection('it has no header: name the columns after the key with the option "columns"');
  }
  return findTable(
    lines,
    undefined,
    keyColumn ? { named: [keyColumn] } : { named: select, leading: [by, 'id'] },
  );
}

/** Reads `key,a,b`, and RIoTBench's `key:a,b`, which is one cell short. */
function headerless(lines: CsvLine[], columns: readonly string[]): Table {
  const withOwnKeyCell = (line: CsvLine): CsvLine => {
    const [first = '', ...rest] = line.cells;
    const colon = first.indexOf(':');
    if (colon < 0 || line.cells.length !== columns.length) return line;
    return { ...line, cells: [first.slice(0, colon).trim(), first.slice(colon + 1).trim(), ...rest] };
  };
  return findTable(lines.map(withOwnKeyCell), ['key', ...columns]);
}
