import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import { checkTags, type Cluster } from '../../coordinator/cluster.js';
import type { Pins } from '../../coordinator/placement/pins.js';
import { FreshetError, UsageError } from '../../platform/errors.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { mainSourceOf } from '../../api/graph.js';
import { prefixFor } from '../../api/simulated.js';
import { type ClusterSetup, clusterSetupFrom } from '../../server/cluster-file.js';
import { clusterKeyFrom, missingKey } from '../cluster-key.js';
import type { TopologyFile } from '../topology-file.js';
import { openCheckpoints } from './checkpoint-store.js';
import type { RunFlags } from './flags.js';
import { readPlacementFile } from '../../server/placement-file.js';

/** A topology with the flags that it is run with, checked against each other. */
export interface Setting extends TopologyFile {
  flags: RunFlags;
  dataDir: string;
  /** The topology's folder in a data directory. */
  name: string;
  layout: ClusterSetup;
  pins: Pins | undefined;
  cluster: Cluster;
  clusterKey: Uint8Array;
  checkpoints: BlobStore;
}

/** Refuses what cannot run, before anything is started. */
export function settingFor(file: TopologyFile, flags: RunFlags): Setting {
  const { topology } = file;
  if (flags.rate !== undefined && !flags.simulate) throw new UsageError('--rate needs --simulate');
  if (flags.simulate && !topology.simulate) {
    throw new FreshetError(
      `"${topology.name}" has no simulator: give topology() one, as { simulate: homeSensors() }`,
    );
  }
  if (flags.topic !== undefined && !mainSourceOf(topology)) {
    throw new UsageError(
      `--topic has nothing to replace: "${topology.name}" reads no topic of the cluster's broker`,
    );
  }

  const layout = clusterSetupFrom(flags, topology);
  const hasRemoteNodes = layout.nodes.some(({ remote }) => remote);
  const sharedKey = flags.cluster === undefined ? undefined : clusterKeyFrom(flags, process.env);
  if (!sharedKey && (hasRemoteNodes || layout.nodes.length === 0)) throw missingKey();
  const cluster = { nodes: layout.nodes, open: !!sharedKey };
  // Remote nodes bring tags of their own, so they must be heard first.
  if (!hasRemoteNodes) checkTags(topology, cluster.nodes, cluster.open);

  const dataDir = resolve(flags.dataDir);
  const name = prefixFor(!!flags.simulate) + topology.name;
  const checkpoints = openCheckpoints({ dataDir, name }, flags.checkpoints);
  return {
    ...file,
    flags,
    dataDir,
    name,
    layout,
    pins:
      flags.placement === undefined ? undefined : readPlacementFile(flags.placement, topology, layout.nodes),
    cluster,
    clusterKey: sharedKey ?? randomBytes(32),
    checkpoints,
  };
}
