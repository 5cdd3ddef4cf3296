import type { Clock } from '../platform/clock.js';
import type { BlobStore } from '../stores/blob-store.js';
import type { Endpoint } from '../transport/endpoint.js';
import type { CoordinatorClient } from './coordinator-client.js';
import type { NodePlatform } from './platform.js';

/** What a `JobWorker` and all its collaborators share. */
export interface WorkerContext {
  /** The topology's name, after `simulated/` in a simulated run. */
  readonly jobName: string;
  readonly node: string;
  /** A remote node outlives its coordinator. A local node shares its coordinator's clock, log and data directory. */
  readonly isRemote: boolean;
  readonly dataDir: string;
  /** The job's folder within `dataDir`. */
  readonly folder: string;
  readonly clusterKey: Uint8Array;
  /** The coordinator's checkpoint store, where this node can reach it directly. */
  readonly checkpoints?: BlobStore;
  readonly platform: NodePlatform;
  readonly endpoint: Endpoint;
  /** Its `now` is the cluster's time. */
  readonly clock: Clock;
  readonly coordinator: CoordinatorClient;
}
