import type { Command } from 'commander';
import { oncePerTurn, systemClock } from '../../platform/clock.js';
import { printable } from '../../platform/logger.js';
import { parseFile, type ParseFileOptions } from '../../tools/parse.js';
import { jsonOption, numberIn } from '../flags.js';
import { addInputFlags } from '../input-flags.js';
import { outputDrained } from '../output.js';

export default function (command: Command): void {
  command
    .description('Print the readings in a file of payloads or CSV, one JSON object a line')
    .argument('<file>', 'one payload a line, or CSV; - for standard input')
    .option('--whole', 'read the whole file as one payload: pretty-printed JSON, or CBOR')
    .option(
      '--now <ms>',
      'the time of arrival, in ms since the epoch (default: the present)',
      numberIn(0, 8.64e15),
    );
  addInputFlags(command).addOption(jsonOption()).action(run);
}

async function run(file: string, flags: Omit<ParseFileOptions, `on${string}`>): Promise<void> {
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
    onHint: (message) => console.error(printable(message)),
    onRejectedLine: (message) => console.error(printable(message)),
  }).finally(flush);
}
