import { type Command, Option } from 'commander';
import { type ClusterConfig, MAX_LOCAL_NODES } from '../server/cluster-file.js';
import { integerIn } from './flags.js';

export interface ClusterFlags {
  nodes?: number;
  cluster?: string;
}

export function addClusterFlags(command: Command): Command {
  const nodes = new Option(
    '--nodes <n>',
    'n local nodes, each with every tag; with 1, everything shares one process',
  );
  return command
    .addOption(nodes.argParser(integerIn(1, MAX_LOCAL_NODES)).conflicts('cluster'))
    .option('--cluster <file>', 'the nodes and links, as JSON (default: local nodes edge, fog and cloud)');
}

export const clusterConfigFrom = ({ nodes, cluster }: ClusterFlags): ClusterConfig => ({
  nodeCount: nodes,
  clusterFile: cluster,
});
