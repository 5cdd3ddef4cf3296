import type { Meter } from '../platform/metrics/meter.js';
import type { Clock } from '../platform/clock.js';
import type { StateDisk } from '../state/lsm-tree.js';
import type { StepContext } from '../api/context.js';
import type { Letter } from '../api/letter.js';
import type { TaskSnapshot } from '../api/snapshot.js';
import type { Partitioner } from './partitioner.js';
import type { Barrier, Tuple } from './tuple.js';

export interface RejectionDetails {
  tuple: Tuple;
  /** A reason, or what was thrown. */
  cause: unknown;
  /** Set if the tuple is an output for which this partitioner could not compute a key. */
  partitioner?: Partitioner;
}

/** Sees a task's tuples go by. It must be quick, and never throws. */
export interface Tap {
  onInput(tuple: Tuple): void;
  onOutput(value: unknown, cause: Tuple): void;
}

/** What a task needs from its environment: a node, a replay or the test harness. */
export interface TaskHost {
  /** `clock.now()` is the cluster's time. */
  readonly clock: Clock;
  /** When the run started. Absent where no earlier run can have left input. */
  readonly startedAt?: number;
  readonly meter: Meter;
  readonly tap?: Tap;
  /** Aborting `context.signal` stops the task. */
  readonly context: StepContext;
  /** Without a disk, state stays in memory however large it grows. */
  readonly disk?: StateDisk;
  /** Records a dead letter. Resolves when the letter is as safe as it can be before a checkpoint, and never fails. */
  reject(value: unknown, reason: string, details: RejectionDetails): Promise<void>;
  /** Takes the dead letters made since the last barrier. A host without this method keeps no letters. */
  takeLetters?(): Letter[];
  /** The task has passed a barrier. */
  onSnapshot(barrier: Barrier, snapshot: TaskSnapshot): void;
  /** The task has something new to checkpoint. Called at most once between two barriers. */
  onChange(): void;
  /** The task cannot go on, and its region must be recovered. */
  onFailure(error: unknown): void;
}
