import type { TaskHost } from '../task/host.js';
import { OperatorTask } from '../task/operator-task.js';
import { Tuple } from '../task/tuple.js';
import type { OperatorStep } from '../topology/graph.js';
import type { Coverage } from './coverage.js';
import type { Judge } from './judge.js';
import type { ReplayOrigin, WindowId } from './range.js';

/** A window's task in a replay. It tells `coverage` of each tuple that it takes, and names the window in each result. */
export class WindowTask extends OperatorTask {
  /** The tuple being handled, until it is noted, and how many had been refused before it. */
  private unnoted: Tuple | undefined;
  private refusedBefore = 0;

  constructor(
    host: TaskHost,
    step: OperatorStep,
    statelessDownstream: boolean,
    private readonly coverage: Coverage,
    private readonly judge: Judge,
  ) {
    super(host, step, statelessDownstream);
  }

  protected override process(tuple: Tuple): void {
    [this.unnoted, this.refusedBefore] = [tuple, this.refused];
    super.process(tuple);
    this.note();
  }

  protected override emit(value: unknown, cause: Tuple): void {
    const {
      start,
      end,
      revision = 0,
      replaces = [],
    } = (value ?? {}) as Partial<WindowId & { replaces: WindowId[] }>;
    if (start === undefined || end === undefined) return super.emit(value, cause);
    if (cause === this.unnoted) this.note();
    const window = { step: this.step.name, key: cause.key, start, end, revision };
    this.coverage.noteRevision(window, replaces);
    const origin: ReplayOrigin = { ...cause.origin, window };
    const named = new Tuple(cause.value, cause.key, origin, cause.branch);
    named.emitted = cause.emitted++;
    // A step with state could carry part of a window into results that no longer name it.
    if (this.judge.passes(window)) super.emit(value, named);
  }

  private get refused(): number {
    return this.meter.dropped + this.meter.failed;
  }

  private note(): void {
    const tuple = this.unnoted;
    this.unnoted = undefined;
    if (!tuple || this.refused > this.refusedBefore) return;
    const { time } = tuple.value as { time: number };
    for (const side of this.judge.sidesOf(tuple.origin))
      this.coverage.add(tuple.key, time, tuple.origin.at, side);
  }
}
