// What a region's driver and the nodes that run the region say to each other.
import type { Checkpoint } from '../stores/checkpoints/store.js';
import type { Unit } from '../api/execution-graph.js';
import type { Letter } from '../api/letter.js';
import type { Offset, TaskSnapshot } from '../api/snapshot.js';
import type { Peer } from '../transport/endpoint.js';

/** Names one epoch of one region. A message with another tag than the current one is ignored. */
export interface EpochRef {
  region: string;
  tag: string;
}

/** From one task to another. */
export interface Channel {
  id: string;
  from: string;
  to: string;
  /** Which of the inputs of `to`'s step it carries. */
  inputIndex: number;
  /** The process at the other end, unless both tasks are on one node. */
  peer?: Peer;
  /** Frames that may be outstanding. */
  window: number;
}

export interface TaskOrder {
  id: string;
  unit: Omit<Unit, 'inputs'>;
  instance: number;
  /** It reads its unit's log. */
  isHead: boolean;
  /** The planner's estimate of the best one. The node decides. */
  implementation?: string;
  inputs: Channel[];
  outputs: { step: string; inputIndex: number; channels: Channel[] }[];
}

/** One node's share of a region. */
export interface DeployOrder extends EpochRef {
  tasks: TaskOrder[];
  restore: Checkpoint;
  /** Of the run, which lasts through crashes and moves. */
  startedAt: number;
  /** Answer only when the sinks have opened, or have had a while to. */
  awaitSinks?: boolean;
  /** One more crash gets a record rejected, so a step must be given its full time. */
  isVerdict?: boolean;
}

export interface BarrierOrder extends EpochRef {
  checkpoint: number;
  final: boolean;
  /** Read what is in the logs first, for up to this long. */
  drainMs?: number;
  /** For paused heads: one of them first reads this many records, or rejects the next one unread. */
  step?: { head: string; records: number; skip: boolean };
}

export interface CommitOrder extends EpochRef {
  /** By log: what no checkpoint needs any more. */
  trim: Map<string, Offset>;
  /** By buffer: what can no longer be undone, and so may be read. */
  release: Map<string, Offset>;
}

export interface TaskRef extends EpochRef {
  task: string;
}

export interface RegionOrders {
  /** Builds the tasks. Nothing flows until `start`. */
  deploy(order: DeployOrder): Promise<void>;
  start(epoch: EpochRef): void;
  barrier(order: BarrierOrder): void;
  commit(order: CommitOrder): void;
  /** A barrier is coming, so a task that is `crowded` must take input again. */
  proceed(order: TaskRef): void;
  /** Answers when the task has taken these dead letters. */
  redeliver(order: TaskRef & { letters: Letter[] }): Promise<void>;
  stop(epoch: EpochRef): void;
}

export interface SnapshotReport extends TaskRef {
  snapshot: TaskSnapshot;
}

export interface RegionReports {
  changed(report: EpochRef): void;
  /** A task holds so many dead letters that it has stopped for a checkpoint. */
  crowded(report: TaskRef): void;
  snapshot(report: SnapshotReport): void;
  failed(report: EpochRef & { message: string }): void;
}
