// The calls between a region's driver and the nodes that run the region's tasks.
import type { Checkpoint } from '../stores/checkpoints/store.js';
import type { Unit } from '../api/execution-graph.js';
import type { Letter } from '../api/letter.js';
import type { LogRange, Offset, TaskSnapshot } from '../api/snapshot.js';
import type { Peer } from '../transport/endpoint.js';

/** Names one epoch of one region. A message whose tag is not the current epoch's is ignored. */
export interface EpochRef {
  region: string;
  tag: string;
}

/** From one task to another. */
export interface Channel {
  id: string;
  from: string;
  to: string;
  /** Which input of the receiving step the channel feeds. */
  inputIndex: number;
  /** The process at the other end, unless both tasks are on one node. */
  peer?: Peer;
  /** How many frames may be unacknowledged. */
  window: number;
}

export interface TaskOrder {
  id: string;
  unit: Omit<Unit, 'inputs'>;
  instance: number;
  /** The task reads its unit's log. */
  isHead: boolean;
  /** The planner's suggestion. The node makes the final choice. */
  implementation?: string;
  inputs: Channel[];
  outputs: { step: string; inputIndex: number; channels: Channel[] }[];
}

/** One node's share of a region. */
export interface DeployOrder extends EpochRef {
  tasks: TaskOrder[];
  restore: Checkpoint;
  /** When the run began. Crashes and moves do not change this. */
  startedAt: number;
  /** Respond only once the sinks have opened, or the wait for them has timed out. */
  awaitSinks?: boolean;
  /** The next crash rejects a record as poison, so the watchdog must allow a step its full time limit. */
  isLastAttempt?: boolean;
}

export interface BarrierOrder extends EpochRef {
  checkpoint: number;
  final: boolean;
  /** Read what is in the logs first, for up to this long. */
  drainMs?: number;
  /** While log readers are paused: `head` first reads this many records, or with `skip` rejects the next unread. */
  batch?: { head: string; records: number; skip: boolean };
}

export interface CommitOrder extends EpochRef {
  /** By log: the offset before which no checkpoint needs any record. */
  trim: Map<string, Offset>;
  /** By buffer: the offset up to which records are committed, and so may be read. */
  release: Map<string, Offset>;
  /** The records of buffers that savepoints need. */
  keep: LogRange[];
}

export interface TaskRef extends EpochRef {
  task: string;
}

export interface RegionOrders {
  /** Builds the tasks. Nothing flows until `start`. */
  deploy(order: DeployOrder): Promise<void>;
  start(epoch: EpochRef): void;
  /** Stops reading the logs, because the next barrier is the final one. */
  pause(epoch: EpochRef): void;
  barrier(order: BarrierOrder): void;
  commit(order: CommitOrder): void;
  /** A barrier is coming, so a task that has reported `lettersFull` must take input again. */
  resume(order: TaskRef): void;
  /** Resolves once the task has taken these dead letters. */
  redeliver(order: TaskRef & { letters: Letter[] }): Promise<void>;
  stop(epoch: EpochRef): void;
}

export interface SnapshotReport extends TaskRef {
  snapshot: TaskSnapshot;
}

export interface RegionReports {
  /** The region has changes to checkpoint. */
  changed(report: EpochRef): void;
  /** A task holds so many dead letters that it has paused until the next checkpoint. */
  lettersFull(report: TaskRef): void;
  snapshot(report: SnapshotReport): void;
  failed(report: EpochRef & { message: string }): void;
}
