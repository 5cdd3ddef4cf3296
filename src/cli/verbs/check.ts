import type { Command } from 'commander';
import { checkTags } from '../../coordinator/cluster.js';
import { stderrLogger } from '../../platform/logger.js';
import { expand, regionsOf } from '../../api/execution-graph.js';
import { loopWarnings } from '../../api/loops.js';
import { addClusterFlags, type ClusterFlags, clusterSetupFrom } from '../../server/cluster-file.js';
import { jsonOption, printJson } from '../flags.js';
import { readTopology } from '../topology-file.js';

export default function check(command: Command): void {
  command
    .description('Validate a topology, and its tags against the nodes, without running it')
    .argument('<file>', 'a topology file, or the name of a shipped one');
  addClusterFlags(command).addOption(jsonOption()).action(validate);
}

async function validate(file: string, flags: ClusterFlags & { json?: boolean }): Promise<void> {
  const { topology } = await readTopology(file);
  const { nodes } = clusterSetupFrom(flags, topology);
  // A remote node that is listed without tags brings its own.
  const tagsAreKnown = nodes.every(({ remote, tags }) => !remote || tags.length > 0);
  if (tagsAreKnown) checkTags(topology, nodes, flags.cluster !== undefined);
  for (const warning of loopWarnings(topology)) stderrLogger()('warn', warning);

  const [steps, regions] = [topology.steps.length, regionsOf(expand(topology, () => ['any'])).length];
  if (flags.json) printJson({ valid: true, topology: topology.name, steps, regions });
  else
    console.log(
      `${topology.name} is valid: ${steps} steps in ${regions} ${regions === 1 ? 'region' : 'regions'}.`,
    );
}
