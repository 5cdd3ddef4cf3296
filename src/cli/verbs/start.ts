import type { Command } from 'commander';
import { findServer, sendCommand } from '../../server/client.js';
import { addJobFlags, type JobFlags } from '../serve/flags.js';
import { showSummary } from '../serve/summary.js';

export default function (command: Command): void {
  command.description("Start a topology's current version on the server, and wait until it is ready");
  addJobFlags(command).action(async (name: string | undefined, flags: JobFlags) => {
    showSummary(await sendCommand(findServer(flags.dataDir), 'start', { name }), flags);
  });
}
