import type { Command } from 'commander';
import { findLiveJob, sendCommand } from '../../server/client.js';
import { addJobFlags, type JobFlags, readyWithinOption } from '../serve/flags.js';
import { showSummary } from '../serve/summary.js';

interface Flags extends JobFlags {
  withState?: boolean;
  readyWithin: number;
}

export default function (command: Command): void {
  command
    .description("Go back to the version before the current one, on today's state")
    .option('--with-state', 'restore the state from before that deploy, and process the input since again')
    .addOption(readyWithinOption());
  addJobFlags(command).action(async (name: string | undefined, flags: Flags) => {
    const how = { withState: !!flags.withState, readyWithinMs: 1_000 * flags.readyWithin };
    showSummary(await sendCommand(findLiveJob(flags.dataDir, name), 'rollback', how), flags);
  });
}
