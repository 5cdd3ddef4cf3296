import type { Clock } from '../platform/clock.js';
import type { Logger } from '../platform/logger.js';
import type { Random } from '../platform/random.js';
import type { StateCache } from '../state/cache.js';
import type { BlobStore } from '../stores/blob-store.js';
import type { Folder } from '../log/folder.js';
import type { Bundle } from '../api/bundle.js';
import type { BrokerSettings, Publisher } from '../api/context.js';
import type { Topology } from '../api/graph.js';
import type { OpenBus } from '../transport/bus.js';
import type { SharedCrash } from '../protocol/membership.js';
import type { JobTracker } from './isolation/job-tracker.js';
import type { ResourceMonitor } from './resources/monitor.js';
import type { createSelector } from './selection/live-selector.js';
import type { WatchdogClient } from './watchdog/client.js';

/** Everything that a node uses of its machine, so that the simulation can replace it. */
export interface NodePlatform {
  readonly pid: number;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  readonly openBus: OpenBus;
  readonly broker: BrokerSettings;
  readonly publisher: Publisher;
  readonly resources: Pick<ResourceMonitor, 'sample' | 'deviceType'>;
  readonly stateCache: StateCache;
  /** Ends the process if a step loops for ever. */
  readonly watchdog?: WatchdogClient;
  /** Tells whose code is running, once jobs share the node. */
  readonly jobTracker?: Pick<JobTracker, 'start' | 'run'>;
  readonly lastCrash?: SharedCrash;
  /** `restraint` is how much of the disk's headroom the log leaves alone, from 0 to 1. */
  openFolder(path: string, restraint: number, maxOpenFiles?: number): Folder;
  openBlobs(path: string): BlobStore;
  /** The names in a folder, or none if it does not exist. */
  listFolders(path: string): string[];
  /** Moves a folder, atomically and durably. */
  rename(from: string, to: string): void;
  /** Deletes a folder and all that is in it. */
  remove(path: string): void;
  /** Ends the MQTT sessions of a job's sources. Returns warnings of those that stay. */
  endSessions?(job: string): Promise<string[]>;
  loadTopology(bundle: Bundle): Promise<Topology>;
  readonly select: typeof createSelector;
}
