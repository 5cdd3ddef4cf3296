import { declarePart, decodeText, emitEach, Rejection, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { checkSize, MAX_CSV_LINES, quote, setOwn, timeFrame } from 'freshet/formats';
import type { Message, Row } from '../reading.js';
import { keepApart } from './arrival.js';
import { cellReader, formatOptions, readTimeCell } from './csv/cells.js';
import { loadCsvSplitter, type CsvLine, type CsvSplitter } from './csv/split.js';
import { checkWidth, columnNames, columnOf, findTable, inLine, isTimeName } from './csv/table.js';
import { withUnits } from './csv/units.js';
import { parserOptions, senderFinder } from './sender.js';

export const declaration = declarePart({
  name: 'csvParse',
  summary:
    'Turns each line of a CSV message into a row. Lines that are wrong are reported, and the rest go on.',
  options: parserOptions.extend({
    columns: columnNames
      .optional()
      .describe('The names of the columns. Without them, each message needs a header.'),
    timeField: z
      .string()
      .optional()
      .describe(
        'The column that holds the time. Default: the first with a name such as `time` or `timestamp`.',
      ),
    ...formatOptions,
  }),
});

type Options = z.output<typeof declaration.options>;

export function csvParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Message, Row> => {
    let split: CsvSplitter;
    return {
      implementations: {
        csv: {
          load: async () => (split = await loadCsvSplitter()),
          build: (ctx) =>
            emitEach((message, emit) => {
              const { rows, problems } = readRows(message, split, o, ctx.arrival);
              const [first, ...others] = problems;
              if (first) ctx.reject(others.length ? `${first} (and ${others.length} more)` : first);
              else if (rows.length === 0) ctx.drop('no readings');
              keepApart(rows, ctx.arrival, ({ sensor }) => sensor);
              for (const row of rows) emit(row);
            }),
        },
      },
    };
  });
}

function readRows(message: Message, split: CsvSplitter, o: Options, now: number) {
  checkSize(message.payload);
  const text = decodeText(message.payload).replace(/(?<!\0)\0+$/, '');
  if (text.split(/\r\n?|\n/, MAX_CSV_LINES + 1).length > MAX_CSV_LINES) {
    throw new Rejection(`payload has more than ${MAX_CSV_LINES} lines`);
  }
  const grid = split(text, { delimiter: o.delimiter, width: o.columns?.length });
  const idFields = [o.sensorField].flat();
  const found = findTable(grid.lines, o.columns, { named: idFields.concat(o.timeField ?? []) });
  const { names } = found;
  const idColumns = idFields.map((field) => columnOf(names, field));
  const namedTime = o.timeField === undefined ? names.findIndex(isTimeName) : columnOf(names, o.timeField);
  const table = withUnits(found, idColumns, namedTime);
  if (table.hasHeader && names.length > 0 && table.lines.length === 0) {
    throw new Rejection(
      'there are no rows below the header: if the message has no header, give the option "columns"',
    );
  }
  const usesTime = o.time !== 'arrival' && names.length > 0;
  if (usesTime && namedTime < 0 && o.timeField !== undefined)
    throw new Rejection(`there is no column ${quote(o.timeField)}`);
  const timeColumn = usesTime ? namedTime : -1;
  const frame = timeFrame({ now, timezone: o.timezone });
  const readCell = cellReader(table, grid.delimiter, o.decimal);
  const senderOf = senderFinder(idFields.map((field, i) => names[idColumns[i]!] ?? field));

  function readRow(line: CsvLine): Row {
    checkWidth(line, names);
    const cells = names.map((name, column) => ({ name, value: line.cells[column] ?? '' }));
    const { sensor, idField } = senderOf(message, cells);
    const row: Row = { sensor, time: now, values: {} };
    for (const [column, { name, value }] of cells.entries()) {
      if (column === timeColumn) row.time = value === '' ? now : readTimeCell(value, frame);
      else if (name !== '') setOwn(row.values, name, name === idField ? value : readCell(value, column));
      const unit = column === timeColumn ? '' : table.units?.[column];
      if (unit) setOwn((row.units ??= {}), name, unit);
    }
    return row;
  }

  const rows: Row[] = [];
  const problems: string[] = [];
  for (const line of table.lines) {
    try {
      rows.push(inLine(line, () => readRow(line)));
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      problems.push(error.message);
    }
  }
  return { rows, problems };
}
