import type { BrokerSettings } from '../api/context.js';
import type { LiveAlgorithm } from '../coordinator/placement/strategy.js';
import type { Credentials } from '../platform/listening.js';
import type { ClusterConfig } from './cluster-file.js';

export interface ListenConfig {
  host: string;
  /** Without a port, the default is used, or a free port if the default is taken. */
  port?: number;
  credentials?: Credentials;
}

/** The settings of the process and its shared services. */
export interface ServerConfig {
  broker: { outside: BrokerSettings } | { embedded: ListenConfig };
  dashboard: ListenConfig;
  logFormat: 'text' | 'json';
  /** Where local nodes write what a topology's own code prints. */
  nodeOutput: 'stdout' | 'stderr';
}

/** How one topology is run. */
export interface JobConfig extends ClusterConfig {
  dataDir: string;
  /** The key that remote nodes share. Without it, only local nodes can join. */
  clusterKey?: Uint8Array;
  /** A folder or bucket for checkpoints, in place of the job's own folder. */
  checkpointsUrl?: string;
  simulate?: boolean;
  simulatedRate?: number;
  topicOverride?: string;
  /** Deletes the job's logs and checkpoints before the first version starts. */
  fresh?: boolean;
  /** Steps whose leftover logs and state are deleted before the first version starts. */
  discard?: string[];
  /** Deploys the topology again whenever its source files change. */
  watch?: boolean;
  /** Takes the topology off the remote nodes when the job stops. */
  withdraw?: boolean;
  /** Stops the job this long after it first runs. */
  durationMs?: number;
  selection: 'mmkp' | 'fastest';
  algorithm: LiveAlgorithm;
  replan: boolean;
  placementFile?: string;
  /** Adds the measured placement problem to the job's result. */
  captureProblem?: boolean;
}
