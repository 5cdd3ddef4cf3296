import { declarePart, decodeText, emitEach, Rejection, z, type OperatorSpec, type OptionsOf } from 'freshet';
import {
  cellReader,
  checkSize,
  checkWidth,
  columnOf,
  type CsvLine,
  type CsvSplitter,
  findLayout,
  fromRowMessage,
  inLine,
  loadCsvSplitter,
  MAX_CSV_LINES,
  setOwn,
  timeFrame,
  type TimeFrame,
  timeReader,
} from 'freshet/formats';
import type { Message, Row } from '../reading.js';
import { keepApart } from './emit-parsed.js';
import { columnNames, formatOptions, parserOptions } from './options.js';
import { senderOf } from './sender.js';

export const declaration = declarePart({
  name: 'csvParse',
  summary:
    'Turns each line of a CSV message into a row. Lines that are wrong are reported, and the rest go on.',
  options: parserOptions.extend({
    columns: columnNames
      .optional()
      .describe('The names of the columns. Without them, each message needs a header.'),
    ...formatOptions,
  }),
});

type Options = z.output<typeof declaration.options>;

export function csvParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Message, Row> => {
    let split: CsvSplitter;
    const frame = timeFrame({ ...o, now: 0, timeField: o.time === 'arrival' ? false : o.timeField });
    return {
      implementations: {
        csv: {
          load: async () => (split = await loadCsvSplitter()),
          build: (ctx) =>
            emitEach((message, emit) => {
              const { rows, problems } = readRows(message, split, o, frame, ctx.arrival);
              const [first, ...others] = problems;
              if (first) ctx.reject(others.length ? `${first} (and ${others.length} more)` : first);
              else if (rows.length === 0) ctx.drop('no readings');
              keepApart(rows, ctx.arrival);
              for (const row of rows) emit(row);
            }),
        },
      },
    };
  });
}

function readRows(message: Message, split: CsvSplitter, o: Options, frame: TimeFrame, now: number) {
  checkSize(message.payload);
  const text = decodeText(message.payload, o.encoding).replace(/(?<!\0)\0+$/, '');
  if (text.length >= MAX_CSV_LINES && text.split(/\r\n?|\n/, MAX_CSV_LINES + 1).length > MAX_CSV_LINES) {
    throw new Rejection(`payload has more than ${MAX_CSV_LINES} lines`);
  }
  const idFields = typeof o.sensorField === 'string' ? [o.sensorField] : o.sensorField;
  const [layout, lines] =
    fromRowMessage(text, split) ??
    findLayout(split(text, { delimiter: o.delimiter, width: o.columns?.length }), {
      columns: o.columns,
      timeField: o.timeField,
      idFields,
    });
  const { units } = layout;
  const names = (layout.names = o.columns ?? layout.names);
  const { timeColumn, timeOf } = timeReader(layout, { ...frame, now });
  const readCell = cellReader(layout.traits, layout.delimiter, o.decimal);
  const idNames = idFields.map((field) => names[columnOf(names, field)] ?? field);

  function readRow(line: CsvLine): Row {
    checkWidth(line, names);
    const cells = names.map((name, column) => ({ name, value: line.cells[column] ?? '' }));
    const { sensor, idField } = senderOf(message, cells, idNames);
    const row: Row = { sensor, time: timeOf(line), values: {} };
    for (const [column, { name, value }] of cells.entries()) {
      if (column === timeColumn || name === '') continue;
      setOwn(row.values, name, name === idField ? value : readCell(value, column));
      const unit = units?.[column];
      if (unit) setOwn((row.units ??= {}), name, unit);
    }
    return row;
  }

  const rows: Row[] = [];
  const problems: string[] = [];
  for (const line of lines) {
    try {
      rows.push(inLine(line, () => readRow(line)));
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      problems.push(error.message);
    }
  }
  return { rows, problems };
}
