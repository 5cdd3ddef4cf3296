import type { Candidate, Work } from '../../selection/observation.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import type { OperatorTask } from '../../runtime/operator-task.js';
import type { TaskSpec } from '../../runtime/wiring.js';
import { StateSizes } from './state-sizes.js';

type Totals = Omit<Work, 'step' | 'implementation'>;

function totalsOf({ meter, inFlight }: OperatorTask): Totals {
  const { received, bytesIn, bytesOut, syncMs, asyncMs } = meter;
  return { finished: received - inFlight, bytesIn, bytesOut, syncMs, asyncMs };
}

/** A running task, with the work that it has done and the implementations that it could switch to. */
export class WatchedTask {
  /** Since when a switch has been under way. */
  switchingSince: number | undefined;
  private readonly sizes: StateSizes;
  private counted: Totals & { received: number };
  private readonly work: Work[] = [];
  private inputBytes = 0;

  constructor(
    readonly task: OperatorTask,
    readonly spec: TaskSpec,
    /** The step's implementations that have failed on this node. */
    readonly broken: Set<string>,
  ) {
    this.sizes = new StateSizes(task);
    this.counted = { ...totalsOf(task), received: task.meter.received };
  }

  /** Its step has several implementations, even if this task can no longer change to another. */
  get isSelectable(): boolean {
    return allowedImplementations(this.task.step).length > 1;
  }

  /** With `weighState`, this estimates the state's size under each implementation, which can be slow. */
  candidates(weighState: boolean): Candidate[] {
    const { task, sizes } = this;
    const others = this.switchingSince === undefined ? this.alternatives() : [];
    sizes.update();
    return [task.implementation, ...others].map((name) => {
      const { penaltyMs = 0, irreversible = false } = task.step.operator.implementations[name]!;
      return { name, penaltyMs, irreversible, stateBytes: sizes.bytesWith(name, weighState) };
    });
  }

  /** The work done since the last call. */
  takeWork(): Work[] {
    this.recordWork(this.task.implementation);
    return this.work.splice(0);
  }

  /** Attributes the work done since the last call to `implementation`. */
  recordWork(implementation: string): void {
    const { task, counted } = this;
    const { received } = task.meter;
    const totals = totalsOf(task);
    const [finished, begun] = [totals.finished - counted.finished, received - counted.received];
    // A negative count means that the meter was reset for a new run.
    if (begun >= 0 && finished <= 0) return;
    this.counted = { ...totals, received };
    if (begun < 0) return;
    // Input bytes are counted when a call begins, and everything else when it ends.
    if (begun > 0) this.inputBytes = (totals.bytesIn - counted.bytesIn) / begun;
    this.work.push({
      step: task.step.name,
      implementation,
      finished,
      bytesIn: this.inputBytes * finished,
      bytesOut: totals.bytesOut - counted.bytesOut,
      syncMs: totals.syncMs - counted.syncMs,
      asyncMs: totals.asyncMs - counted.asyncMs,
    });
  }

  private alternatives(): string[] {
    const { task, broken } = this;
    if (!task.canSwitch) return [];
    return allowedImplementations(task.step).filter(
      (name) => name !== task.implementation && !broken.has(name),
    );
  }
}
