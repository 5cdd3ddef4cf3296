import type { Command } from 'commander';
import { shutDownServer } from '../../tools/servers.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { printJson } from '../output.js';
import type { JobFlags } from '../serve/flags.js';

export default function (command: Command): void {
  command
    .description('Drain every topology, and end the server. The next `serve` starts them again')
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action(async ({ dataDir, json }: JobFlags) => {
      const pid = await shutDownServer(dataDir);
      if (json) printJson({ pid });
      else console.log('The server has stopped.');
    });
}
