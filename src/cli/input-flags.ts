// The flags that say how `parse`, `feed` and `bench` read a file.
import { type Command, Option } from 'commander';
import { DATE_ORDERS, TIME_UNITS } from '../formats/time.js';
import { isEncoding } from '../platform/text.js';
import { checkedBy, timezoneOption } from './flags.js';

export const rowsOption = (): Option =>
  new Option(
    '--rows <form>',
    'publish the rows of CSV for csvParse, or as JSON for senmlParse and rowParse (default: csv)',
  ).choices(['csv', 'json']);

export function addInputFlags(command: Command): Command {
  const format = new Option(
    '--read-as <format>',
    'read the file as a table, or as one payload a line (default: detected)',
  );
  return command
    .addOption(format.choices(['csv', 'lines']).conflicts('whole'))
    .option(
      '--encoding <name>',
      'the encoding of a file without a byte order mark, such as windows-1252 (default: utf-8)',
      checkedBy((name) =>
        isEncoding(name) ? undefined : 'Give an encoding such as windows-1252 or utf-16le',
      ),
    )
    .option('--columns <names>', 'the columns of CSV without a header, as time,id,t', (names) =>
      names.split(',').map((name) => name.trim()),
    )
    .option(
      '--delimiter <char>',
      'the cell separator of CSV (default: detected)',
      checkedBy((text) => (/^[^"\r\n]$/.test(text) ? undefined : 'Give one character, other than a quote')),
    )
    .addOption(
      new Option('--decimal <mark>', 'the decimal mark of CSV (default: detected)').choices(['.', ',']),
    )
    .option(
      '--time-field <name>',
      'the field or column that holds the time, or false if none does',
      (name) => (name === 'false' ? false : name),
    )
    .addOption(
      new Option('--time-unit <unit>', 'the unit of epoch times (default: told by their size)').choices(
        TIME_UNITS,
      ),
    )
    .option('--time-format <format>', "how times are written, in Luxon's tokens, as dd/MM/yyyy HH:mm")
    .addOption(
      new Option('--date-order <order>', 'how to read a date such as 01/02/2024').choices(DATE_ORDERS),
    )
    .addOption(timezoneOption());
}
