import type { Command } from 'commander';
import { stderrLogger } from '../../platform/logger.js';
import { checkTopology } from '../../tools/check.js';
import { addClusterFlags, clusterConfigFrom, type ClusterFlags } from '../cluster-flags.js';
import { jsonOption } from '../flags.js';
import { counted } from '../format.js';
import { printJson } from '../output.js';

export default function (command: Command): void {
  command
    .description('Validate a topology, and its tags against the nodes, without running it')
    .argument('<file>', 'a topology file, or the name of a shipped one');
  addClusterFlags(command).addOption(jsonOption()).action(run);
}

async function run(file: string, flags: ClusterFlags & { json?: boolean }): Promise<void> {
  const { topology, steps, regions, warnings } = await checkTopology(file, clusterConfigFrom(flags));
  for (const warning of warnings) stderrLogger()('warn', warning);
  if (flags.json) printJson({ valid: true, topology, steps, regions });
  else console.log(`${topology} is valid: ${steps} steps in ${counted(regions, 'region')}.`);
}
