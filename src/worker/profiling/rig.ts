import { Meter } from '../../platform/metrics/meter.js';
import { systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { TaskHost } from '../../runtime/host.js';
import { OperatorTask } from '../../runtime/operator-task.js';
import { Partitioner } from '../../runtime/partitioner.js';
import { type Item, Tuple } from '../../runtime/tuple.js';
import type { StepContext } from '../../api/context.js';
import { isStatelessAfter, type OperatorStep, type Topology } from '../../api/graph.js';

/** How many timers may be brought forward to get a first result from a window that the samples do not fill. */
const MAX_EARLY_TIMERS = 16;

export interface Subject {
  topology: Topology;
  step: OperatorStep;
  implementation: string;
  context: StepContext;
}

/** One implementation's real task, on its own, with its output captured. */
export class Rig extends OperatorTask {
  readonly outputs: Tuple[] = [];
  /** It left work in flight after some call. */
  wasAsync = false;
  private readonly inlet = this.addInput(() => {});

  private constructor(host: TaskHost, { topology, step, implementation }: Subject) {
    super(host, { ...step, parallelism: 1 }, isStatelessAfter(topology, step));
    const send = (item: Item): void => void (item instanceof Tuple && this.outputs.push(item));
    this.addOutput(new Partitioner(topology, { ...step, inputs: [{ from: step.name }] }, 0, [{ send }]));
    this.start(implementation);
  }

  static open(subject: Subject, signal: AbortSignal, onProblem: (problem: string) => void): Rig {
    const host: TaskHost = {
      clock: systemClock,
      meter: new Meter(),
      context: { ...subject.context, step: subject.step.name, signal },
      reject: (_, reason) => Promise.resolve(onProblem(reason)),
      onSnapshot: () => {},
      onChange: () => {},
      onFailure: (error) => onProblem(messageOf(error)),
    };
    return new Rig(host, subject);
  }

  /** Gives a promise only if work is in flight, so that cheap operators are timed without one. */
  handle(item: Item): Promise<void> | undefined {
    this.take(item, this.inlet);
    if (this.inFlight === 0) return undefined;
    this.wasAsync = true;
    return new Promise((resolve) => this.whenIdle(resolve));
  }

  /** Fires the timers that are due at `time`, and later ones if it has emitted nothing yet. */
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
