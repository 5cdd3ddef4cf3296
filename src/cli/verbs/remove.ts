import type { Command } from 'commander';
import { findServer, sendCommand } from '../../server/client.js';
import { quoted } from '../format.js';
import { printJson, warn } from '../output.js';
import { addJobFlags, type JobFlags } from '../serve/flags.js';

export default function (command: Command): void {
  command
    .description('Drain a topology, and take it off the server and its nodes. Its data stays')
    .option('--delete-data', 'also delete its state, logs, dead letters and versions');
  addJobFlags(command).action(run);
}

async function run(name: string | undefined, flags: JobFlags & { deleteData?: boolean }): Promise<void> {
  const { dataDir, json, deleteData = false } = flags;
  const { topology, warnings } = await sendCommand(findServer(dataDir), 'remove', { name, deleteData });
  for (const warning of warnings) warn(warning);
  if (json) printJson({ topology, dataDeleted: deleteData, warnings });
  else if (deleteData) console.log(`Removed ${topology}, and deleted its data.`);
  else {
    console.log(`Removed ${topology}. Its state, logs, dead letters and versions are kept.`);
    console.log(`\`freshet start ${quoted(topology)}\` brings it back, and --delete-data deletes them.`);
  }
}
