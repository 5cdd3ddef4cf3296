import type { Command } from 'commander';
import { printable } from '../../platform/logger.js';
import { openSealed } from '../../tools/open.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { printJson } from '../output.js';

export default function (command: Command): void {
  command
    .description('Decrypt and decompress what a topology sealed')
    .argument('<file...>', 'a sealed file, the name of a stored one, or all the parts of one split message')
    .requiredOption('--out <path>', 'a folder for an archive; a file or a folder for anything else')
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action(run);
}

async function run(inputs: string[], flags: { out: string; dataDir: string; json?: boolean }): Promise<void> {
  for await (const { intoFolder, ...file } of openSealed(inputs, flags.out, flags.dataDir)) {
    if (flags.json) printJson(file);
    else console.log(printable(intoFolder ? file.path : `${file.path} (sealed as ${file.name})`));
  }
}
