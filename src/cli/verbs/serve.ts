import type { Command } from 'commander';
import { messageOf, UsageError } from '../../platform/errors.js';
import { findLauncher, launch } from '../../server/detach.js';
import { addServerFlags, type ServerFlags } from '../run/flags.js';
import { showAddresses } from '../serve/addresses.js';
import { writeLine } from '../service-output.js';
import { exitSoon } from '../signals.js';

export default function (command: Command): void {
  command
    .description('Host any number of topologies, on one broker, dashboard and set of nodes')
    .option('--detach', 'go on in the background, until `freshet shutdown`');
  addServerFlags(command).action(run);
}

async function run(flags: ServerFlags & { detach?: boolean }): Promise<void> {
  const launcher = findLauncher();
  if (flags.detach && !launcher) {
    const addresses = await launch((line) => writeLine(flags.logFormat, line));
    return showAddresses(addresses, flags, '`freshet shutdown` stops it.');
  }
  const { serve } = await import('../serve/foreground.js');
  try {
    await serve(flags, launcher);
  } catch (error) {
    launcher?.send({ error: messageOf(error), isUsage: error instanceof UsageError });
    throw error;
  } finally {
    exitSoon();
  }
}
