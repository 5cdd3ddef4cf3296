import { cellReader, type DecimalMark } from '../formats/csv/cells.js';
import { type Layout, timeReader } from '../formats/csv/layout.js';
import type { CsvLine } from '../formats/csv/split.js';
import { checkWidth } from '../formats/csv/table.js';
import { timeFrame, type TimeOptions } from '../formats/time.js';
import type { PayloadReading } from '../formats/values.js';

export interface RowOptions extends TimeOptions {
  decimal?: DecimalMark;
}

/** A reading for each cell of a row, but for its time and its empty cells. Throws `Rejection` for a bad row. */
export function readingsInRow(layout: Layout, line: CsvLine, options: RowOptions): PayloadReading[] {
  checkWidth(line, layout.names);
  const { timeColumn, timeOf } = timeReader(layout, timeFrame(options));
  const readCell = cellReader(layout.traits, layout.delimiter, options.decimal);
  const time = timeOf(line);
  return layout.names.flatMap((name, column) => {
    const value = column === timeColumn ? null : readCell(line.cells[column] ?? '', column);
    return value === null ? [] : { name, value, unit: layout.units?.[column] || undefined, time };
  });
}
