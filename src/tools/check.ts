import { expand, regionsOf } from '../api/execution-graph.js';
import { loopWarnings } from '../api/loops.js';
import { checkTags } from '../coordinator/membership/cluster.js';
import { type ClusterConfig, clusterSetupFrom } from '../server/cluster-file.js';
import { readTopology } from '../server/topology-file.js';

/** Throws if the topology cannot run on the cluster. It starts nothing. */
export async function checkTopology(
  file: string,
  cluster: ClusterConfig,
): Promise<{ topology: string; steps: number; regions: number; warnings: string[] }> {
  const { topology } = await readTopology(file);
  const { nodes } = clusterSetupFrom(cluster, topology);
  // A remote node that is listed without tags brings its own.
  const tagsAreKnown = nodes.every(({ remote, tags }) => !remote || tags.length > 0);
  if (tagsAreKnown) checkTags(topology, nodes, cluster.clusterFile !== undefined);
  const regions = regionsOf(expand(topology, () => ['any'])).length;
  return { topology: topology.name, steps: topology.steps.length, regions, warnings: loopWarnings(topology) };
}
