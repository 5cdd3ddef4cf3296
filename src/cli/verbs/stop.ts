import type { Command } from 'commander';
import { findLiveJob, sendCommand } from '../../server/client.js';
import { addJobFlags, type JobFlags } from '../serve/flags.js';
import { showSummary } from '../serve/summary.js';

export default function (command: Command): void {
  command.description('Drain a topology, and keep it stopped until `start`. A `run` ends');
  addJobFlags(command).action(async (name: string | undefined, flags: JobFlags) => {
    showSummary(await sendCommand(findLiveJob(flags.dataDir, name), 'stop', {}), flags);
  });
}
