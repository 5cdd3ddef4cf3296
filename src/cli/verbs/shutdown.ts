import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { findServer, sendCommand } from '../../server/client.js';
import { pathIn } from '../../server/job-folder.js';
import { lockHolder } from '../../platform/lock.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { printJson } from '../output.js';
import type { JobFlags } from '../serve/flags.js';

const POLL_MS = 50;

export default function (command: Command): void {
  command
    .description('Drain every topology, and end the server. The next `serve` starts them again')
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action(async ({ dataDir, json }: JobFlags) => {
      const server = findServer(dataDir);
      const { pid } = await sendCommand(server, 'shutdown', {});
      while (lockHolder(pathIn(server)) === pid) await sleep(POLL_MS);
      if (json) printJson({ pid });
      else console.log('The server has stopped.');
    });
}
