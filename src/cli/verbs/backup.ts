import type { Command } from 'commander';
import { backUp } from '../../tools/backup/backup.js';
import { reportCopy } from '../backup-report.js';
import { dataDirOption, jsonOption } from '../flags.js';

export default function (command: Command): void {
  command
    .description('Copy a data directory into one file, whether or not it is in use')
    .requiredOption('--out <file>', 'the file to write, a .tar.gz that only its owner can read')
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action(({ out, dataDir, json }: { out: string; dataDir: string; json?: boolean }) =>
      reportCopy((signal) => backUp(dataDir, out, signal), { did: 'Backed up', to: out, json }),
    );
}
