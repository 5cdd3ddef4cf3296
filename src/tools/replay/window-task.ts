import type { TaskHost } from '../../runtime/host.js';
import { OperatorTask } from '../../runtime/operator-task.js';
import { Tuple } from '../../runtime/tuple.js';
import type { OperatorStep } from '../../api/graph.js';
import { Coverage } from './coverage.js';
import type { RangeFilter } from './range-filter.js';
import type { ReplayOrigin, WindowId } from './range.js';

type WindowResult = Partial<WindowId & { replaces: WindowId[] }>;

/** A window's task in a replay. It records each tuple that a window takes, and names the window in each result. */
export class WindowTask extends OperatorTask {
  private readonly coverage: Coverage;

  constructor(
    host: TaskHost,
    step: OperatorStep,
    statelessDownstream: boolean,
    private readonly filter: RangeFilter,
  ) {
    super(host, step, statelessDownstream);
    this.coverage = new Coverage(step.operator.windowMs!, host);
    filter.coverages.set(step.name, this.coverage);
  }

  protected override onWindowed({ key, origin }: Tuple, time: number): void {
    for (const side of this.filter.sidesOf(origin)) this.coverage.add(key, time, origin.at, side);
  }

  protected override emit(value: unknown, cause: Tuple): void {
    const { start, end, revision = 0, replaces = [] } = (value ?? {}) as WindowResult;
    if (start === undefined || end === undefined) return super.emit(value, cause);
    const window = { step: this.step.name, key: cause.key, start, end, revision };
    this.coverage.addRevision(window, replaces);
    const origin: ReplayOrigin = { ...cause.origin, window };
    const named = new Tuple(cause.value, cause.key, origin, cause.branch);
    named.emitted = cause.emitted++;
    // A step with state could carry part of a window into results that no longer name it.
    if (this.filter.passes(window)) super.emit(value, named);
  }
}
