import type { Meter } from '../platform/metrics/meter.js';
import type { Clock } from '../platform/clock.js';
import type { StateDisk } from '../state/tables.js';
import type { StepContext } from '../api/context.js';
import type { Letter } from '../api/letter.js';
import type { TaskSnapshot } from '../api/snapshot.js';
import type { Partitioner } from './partitioner.js';
import type { Barrier, Tuple } from './tuple.js';

export interface Rejected {
  tuple: Tuple;
  /** A reason, or what was thrown. */
  cause: unknown;
  /** The tuple is an output, which could not be sent this way. */
  route?: Partitioner;
}

/** Everything that one task is handed by what runs it: a node, or the test harness. */
export interface TaskHost {
  /** Its `now` is the cluster's time. */
  readonly clock: Clock;
  /** When the run started, if there may have been one before it. */
  readonly startedAt?: number;
  readonly meter: Meter;
  /** Its `signal` stops the task. */
  readonly context: StepContext;
  /** Without one, state stays in memory however large it grows. */
  readonly disk?: StateDisk;
  /** Resolves when the rejection is as safe as it can be made now. It never fails. */
  reject(value: unknown, reason: string, details: Rejected): Promise<void>;
  /** Gives what has been rejected since the last barrier. Without it, no dead letters are kept. */
  cutLetters?(): Letter[];
  /** The task has passed a barrier. */
  onSnapshot(barrier: Barrier, snapshot: TaskSnapshot): void;
  /** There is something new for a checkpoint to save. It is said once between barriers. */
  onChange(): void;
  /** The task cannot go on, and its region must be recovered. */
  onFailure(error: unknown): void;
}
