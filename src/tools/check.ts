import { expand, regionsOf } from '../api/execution-graph.js';
import type { Topology } from '../api/graph.js';
import { jobGraphOf } from '../api/job-graph.js';
import { loopWarnings } from '../api/loops.js';
import { refuse } from '../api/validate.js';
import { checkTags } from '../coordinator/membership/cluster.js';
import { quote } from '../formats/limits.js';
import { isObject } from '../formats/values.js';
import { type ClusterConfig, clusterSetupFrom } from '../server/cluster-file.js';
import { loadTopology } from '../server/topology-file.js';

/** Throws if the topology cannot run on the cluster. It starts nothing. */
export async function checkTopology(
  file: string,
  cluster: ClusterConfig,
): Promise<{ topology: string; steps: number; regions: number; warnings: string[] }> {
  const { topology, bundle } = await loadTopology(file);
  await checkAddedNames(topology, bundle.code);
  const { nodes } = clusterSetupFrom(cluster, topology);
  // A remote node that is listed without tags brings its own.
  const tagsAreKnown = nodes.every(({ remote, tags }) => !remote || tags.length > 0);
  if (tagsAreKnown) checkTags(topology, nodes, cluster.clusterFile !== undefined);
  const regions = regionsOf(expand(topology, () => ['any'])).length;
  return {
    topology: topology.name,
    steps: topology.steps.length,
    regions,
    warnings: loopWarnings(jobGraphOf(topology)),
  };
}

/** As in `fields.room`, `values?.["room"]` or `fields: { room }`. */
const NAME_READ = /\b(?:fields|values)(?:\??\.|(?:\?\.)?\["|: \{ )([\p{L}\d_]+)/gu;

/** Refuses a lookup table that adds `Room` to a topology whose code reads only `room`. */
async function checkAddedNames({ steps }: Topology, code: string): Promise<void> {
  const read = Array.from(code.matchAll(NAME_READ), ([, name]) => name!);
  for (const step of steps) {
    const found = step.kind === 'operator' && (await step.operator.check?.());
    const added = isObject(found) && Array.isArray(found.addedNames) ? (found.addedNames as string[]) : [];
    for (const name of added.filter((name) => !read.includes(name))) {
      const meant = read.find(
        (other) => other.toLowerCase() === name.toLowerCase() && !added.includes(other),
      );
      if (meant === undefined) continue;
      const fix = `rename the column, or give the option select: [${quote(meant)}]`;
      refuse(
        step.name,
        `the table has the column ${quote(name)}, but the topology reads ${quote(meant)}: ${fix}`,
      );
    }
  }
}
