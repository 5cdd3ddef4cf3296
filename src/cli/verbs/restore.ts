import type { Command } from 'commander';
import { restore } from '../../tools/backup/restore.js';
import { reportCopy } from '../backup-report.js';
import { dataDirOption, jsonOption } from '../flags.js';

interface Flags {
  dataDir: string;
  asCopy?: boolean;
  json?: boolean;
}

export default function (command: Command): void {
  command
    .description('Unpack a backup into a new or empty data directory')
    .argument('<file>', 'a file that `freshet backup` wrote')
    .option('--as-copy', "leave the original's sessions on outside MQTT brokers alone, and start new ones")
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action((file: string, { dataDir, asCopy, json }: Flags) =>
      reportCopy((signal) => restore(file, dataDir, { asCopy, signal }), {
        did: 'Restored',
        to: dataDir,
        json,
      }),
    );
}
