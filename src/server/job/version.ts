import { resolve } from 'node:path';
import { mainSourceOf } from '../../api/graph.js';
import { isBench, prefixFor } from '../../api/simulated.js';
import { checkTags, type Cluster } from '../../coordinator/membership/cluster.js';
import type { Pins } from '../../coordinator/placement/pins.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { type ClusterSetup, clusterSetupFrom, missingKeyError } from '../cluster-file.js';
import type { JobConfig } from '../config.js';
import type { JobFolder } from '../job-folder.js';
import { readPlacementFile } from '../placement-file.js';
import type { TopologyFile } from '../topology-file.js';
import { openCheckpoints } from './checkpoint-location.js';

/** One build of a topology, checked against its config and ready to execute. */
export interface JobVersion extends TopologyFile {
  config: JobConfig;
  folder: JobFolder;
  cluster: Cluster & ClusterSetup;
  pins: Pins | undefined;
  checkpoints: BlobStore;
}

/**
 * Refuses what cannot run, before anything is started. Give `warn` for a stored version, which must still start after
 * the placement file has been edited for a newer one.
 */
export function createVersion(
  file: TopologyFile,
  config: JobConfig,
  warn?: (message: string) => void,
): JobVersion {
  const { topology } = file;
  const { simulate = false, clusterKey, placementFile } = config;
  if (simulate && !topology.simulate && !isBench(topology.name)) {
    throw new FreshetError(
      `"${topology.name}" has no simulator: give topology() one, as { simulate: homeSensors() }`,
    );
  }
  if (config.topicOverride !== undefined && !mainSourceOf(topology)) {
    throw new UsageError(
      `--topic has nothing to replace: "${topology.name}" reads no topic of the cluster's broker`,
    );
  }

  const cluster = { ...clusterSetupFrom(config, topology), open: !!clusterKey };
  const hasRemoteNodes = cluster.nodes.some(({ remote }) => remote);
  if (!clusterKey && (hasRemoteNodes || cluster.nodes.length === 0)) throw missingKeyError();
  // Remote nodes bring tags of their own, so the coordinator checks the tags once those nodes have joined.
  if (!hasRemoteNodes) checkTags(topology, cluster.nodes, cluster.open);

  const folder = { dataDir: resolve(config.dataDir), name: prefixFor(simulate) + topology.name };
  return {
    ...file,
    config,
    folder,
    cluster,
    checkpoints: openCheckpoints(folder, config.checkpointsUrl),
    pins:
      placementFile === undefined
        ? undefined
        : readPlacementFile(placementFile, topology, cluster.nodes, warn),
  };
}

/** The settings that delete data apply to a job's first version alone. */
export const withoutDeletions = (config: JobConfig): JobConfig => ({ ...config, fresh: false, discard: [] });
