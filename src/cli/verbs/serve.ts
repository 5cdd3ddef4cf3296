import type { Command } from 'commander';
import { messageOf, UsageError } from '../../platform/errors.js';
import { type Addresses, findLauncher, launch } from '../../server/detach.js';
import type { OutputLine } from '../../server/output-file.js';
import { ignoreClosedOutput, printJson } from '../output.js';
import { serverConfigFrom } from '../run/config.js';
import { addServerFlags, type ServerFlags } from '../run/flags.js';
import { writeLine } from '../service-output.js';
import { exitSoon, stopOnSignal } from '../signals.js';

export default function (command: Command): void {
  command
    .description('Host any number of topologies, on one broker, dashboard and set of nodes')
    .option('--detach', 'go on in the background, until `freshet shutdown`');
  addServerFlags(command).action(run);
}

async function run(flags: ServerFlags & { detach?: boolean }): Promise<void> {
  const launcher = findLauncher();
  const print = (line: OutputLine): void => writeLine(flags.logFormat, line);
  if (flags.detach && !launcher)
    return showAddresses(await launch(print), flags, '`freshet shutdown` stops it.');

  const { serve } = await import('../../server/serve.js');
  const { signal } = stopOnSignal({ outlivesTerminal: true });
  ignoreClosedOutput();
  try {
    await serve(serverConfigFrom(flags, process.env, 'serve'), {
      signal,
      write: (line) => (launcher ? launcher.send({ line }) : print(line)),
      onOpen: (addresses) =>
        launcher ? launcher.send({ addresses }) : showAddresses(addresses, flags, 'Ctrl-C stops it.'),
    });
  } catch (error) {
    launcher?.send({ error: messageOf(error), isUsage: error instanceof UsageError });
    throw error;
  } finally {
    exitSoon();
  }
}

function showAddresses(addresses: Addresses, { json }: ServerFlags, howToStop: string): void {
  if (json) return printJson(addresses);
  const { pid, broker, http } = addresses;
  console.log(`Broker     ${broker}\nDashboard  ${http}\nServing, as process ${pid}. ${howToStop}`);
}
