import type { Clock } from '../platform/clock.js';
import type { Random } from '../platform/random.js';
import type { Notice } from '../protocol/membership.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import type { Graph } from '../api/graph.js';

/** What a region's driver needs from its process: the coordinator, or a node for a region that lies wholly on it. */
export interface RegionHost {
  readonly topology: Graph;
  readonly checkpointMs: number;
  readonly clock: Clock;
  /** No source of this run was open before this time. */
  readonly startedAt: number;
  readonly random: Random;
  readonly store: CheckpointStore;
  /** The process before this one was ended by another job, so none of this job's records is suspected. */
  readonly isBystander?: boolean;
  notice(notice: Notice): void;
  /** A region has started or stopped running. */
  onStateChange(): void;
  /** A checkpoint has changed the dead letters. */
  onLetters?(): void;
  /** A deployment failed in a way that a retry is unlikely to cure. The driver retries all the same. */
  onFault(message: string): void;
  /** Another process has taken the store over, or a checkpoint that is in use has become corrupt. */
  onStoreLost(error: Error): void;
}
