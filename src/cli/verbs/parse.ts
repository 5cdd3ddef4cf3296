import type { Command } from 'commander';
import { oncePerTurn, systemClock } from '../../platform/clock.js';
import { printable } from '../../platform/logger.js';
import { parseFile, type ParseFileOptions } from '../../tools/parse.js';
import { jsonOption, numberIn, timezoneOption } from '../flags.js';
import { outputDrained } from '../output.js';

export default function (command: Command): void {
  command
    .description('Print the readings in a file of payloads, one JSON object a line')
    .argument('<file>', 'one payload a line, or - for standard input')
    .option('--whole', 'read the whole file as one payload: pretty-printed JSON, or CBOR')
    .option(
      '--now <ms>',
      'the time of arrival, in ms since the epoch (default: the present)',
      numberIn(0, 8.64e15),
    )
    .addOption(timezoneOption())
    .addOption(jsonOption())
    .action(run);
}

async function run(file: string, flags: Pick<ParseFileOptions, 'whole' | 'now' | 'timezone'>): Promise<void> {
  // One write for all the lines that are ready, which is both quick for a file and prompt for a pipe.
  let output = '';
  const flush = (): void => {
    if (output !== '') process.stdout.write(output);
    output = '';
  };
  const flushSoon = oncePerTurn(systemClock, flush);
  await parseFile(file, {
    ...flags,
    onReadings(readings) {
      for (const reading of readings) output += `${JSON.stringify(reading)}\n`;
      flushSoon();
      return outputDrained();
    },
    onRejectedLine: (message) => console.error(printable(message)),
  }).finally(flush);
}
