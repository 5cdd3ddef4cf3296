// All that is needed to read one line of a table apart from the others.
import { Rejection } from '../../platform/errors.js';
import { quote } from '../limits.js';
import { DATE_ORDERS, isTimeKey, requireTime, timeIfAny, type TimeFrame } from '../time.js';
import { settled, survey, type Trait } from './cells.js';
import type { CsvLine, Grid } from './split.js';
import { columnOf, findTable } from './table.js';
import { withUnits } from './units.js';

export interface Layout {
  delimiter: string;
  names: readonly string[];
  units?: readonly string[];
  traits: Trait[][];
}

export interface LayoutHints {
  columns?: readonly string[];
  idFields: readonly string[];
  timeField?: string | false;
}

/** Finds the table in `grid`: its layout, and the lines that are rows. */
export function findLayout(grid: Grid, { columns, idFields, timeField }: LayoutHints): [Layout, CsvLine[]] {
  const found = findTable(grid.lines, columns, { named: idFields.concat(timeField || []) });
  if (!columns && found.hasHeader && found.lines.length === 0) {
    throw new Rejection('there are no rows below the header: if it has no header, give the option "columns"');
  }
  const idColumns = idFields.map((field) => columnOf(found.names, field));
  const { names, units, lines } = withUnits(found, idColumns, timeColumnOf(found.names, timeField));
  const traits = names.map((): Trait[] => []);
  survey(traits, lines);
  return [{ delimiter: grid.delimiter, names, units, traits }, lines];
}

/** -1 if there is none. */
function timeColumnOf(names: readonly string[], timeField?: string | false): number {
  if (timeField === false) return -1;
  return timeField === undefined ? names.findIndex(isTimeKey) : columnOf(names, timeField);
}

const TIME_OF_DAY = /^\d\d?:\d\d/;
/** Headers such as `Date/Time`, `Time (UTC)` and `created_at`. Such a column may hold something else, such as a duration. */
const MAY_NAME_TIME = /^_?(?:(?:date\W*(?:and )?)?time(?:stamp)?|created.?at)(?:$|[ _]*(?:[([,]|utc$|gmt$))/i;
const ZONE_IN_NAME = /(?:utc|gmt)(?:[+-]\d\d(?::?\d\d)?)?(?=\W*$)/i;

/**
 * Finds the column of times, and returns it with the reader of a line's time. A time of day needs a `date` column.
 * Without a time key, the time comes from a column with a similar name where that holds one, and it stays a value.
 */
export function timeReader({ names, traits }: Layout, given: TimeFrame) {
  const timeColumn = timeColumnOf(names, given.timeField);
  if (timeColumn < 0 && given.timeField && names.length > 0)
    throw new Rejection(`there is no column ${quote(given.timeField)}`);
  const mayGuess = timeColumn < 0 && given.timeField === undefined;
  const dateColumn = columnOf(names, 'date');
  const column = mayGuess ? names.findIndex((name) => MAY_NAME_TIME.test(name)) : timeColumn;
  const shown = settled(DATE_ORDERS, traits[column]) ?? settled(DATE_ORDERS, traits[dateColumn]);
  const zone = ZONE_IN_NAME.exec(names[column] ?? '')?.[0];
  const frame = { ...given, dateOrder: given.dateOrder ?? shown };
  function timeOf({ cells }: CsvLine): number {
    const [date, time = ''] = [cells[dateColumn], cells[column]];
    const text = date && !frame.timeFormat && TIME_OF_DAY.test(time) ? `${date} ${time}` : time;
    if (!mayGuess) return text ? requireTime(text, frame) : frame.now;
    const inZone = zone ? timeIfAny(`${text} ${zone}`, frame) : undefined;
    return inZone ?? timeIfAny(text, frame) ?? timeIfAny(date ?? '', frame) ?? frame.now;
  }
  return { timeColumn, timeOf };
}
