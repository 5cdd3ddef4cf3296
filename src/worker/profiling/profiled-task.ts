import { messageOf } from '../../platform/errors.js';
import { captureOutput, localHost } from '../../runtime/local-wiring.js';
import { OperatorTask } from '../../runtime/operator-task.js';
import type { Item, Tuple } from '../../runtime/tuple.js';
import type { StepContext } from '../../api/context.js';
import { isStatelessAfter, type OperatorStep, type Topology } from '../../api/graph.js';

/** How many timers may be brought forward to get a first result from a window that the samples do not fill. */
const MAX_EARLY_TIMERS = 16;

export interface ProfileTarget {
  topology: Topology;
  step: OperatorStep;
  implementation: string;
  context: StepContext;
}

/** One implementation's real task, on its own, with its output captured. */
export class ProfiledTask extends OperatorTask {
  readonly outputs: Tuple[] = [];
  /** Whether some call left work in flight. */
  wasAsync = false;
  private readonly feed = this.addInput(() => {});

  constructor(
    { topology, step, implementation, context }: ProfileTarget,
    signal: AbortSignal,
    onProblem: (problem: string) => void,
  ) {
    super(
      {
        ...localHost(),
        context: { ...context, step: step.name, signal },
        reject: (_, reason) => Promise.resolve(onProblem(reason)),
        onFailure: (error) => onProblem(messageOf(error)),
      },
      { ...step, parallelism: 1 },
      isStatelessAfter(topology, step),
    );
    captureOutput(topology, step, this, (tuple) => this.outputs.push(tuple));
    this.start(implementation);
  }

  /** Gives a promise only if work is in flight, so that cheap operators are timed without one. */
  handle(item: Item): Promise<void> | undefined {
    this.take(item, this.feed);
    if (this.inFlight === 0) return undefined;
    this.wasAsync = true;
    return new Promise((resolve) => this.whenIdle(resolve));
  }

  /** Fires the timers that are due at `time`, and later ones if the task has emitted nothing yet. */
  async finish(time: number): Promise<void> {
    let watermark: number | undefined = time;
    for (let early = 0; watermark !== undefined && early <= MAX_EARLY_TIMERS; early++) {
      do await this.handle({ watermark });
      while (this.isBehindWatermark);
      const next = this.outputs.length === 0 ? this.store?.firstDue(Infinity) : undefined;
      watermark = typeof next === 'object' ? next.dueAt : undefined;
    }
  }
}
