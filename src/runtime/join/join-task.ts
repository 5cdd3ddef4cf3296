// A join compares tuples by event time, and waits by arrival time. Invariants:
// - A tuple waits in keyed state, never in a channel, so barriers pass and both sides may come from one log.
// - A join's timers follow the side that is waited for, not the task's watermark.
// - The watermark that the task forwards stays behind its earliest timer, and so behind every result still to come.
import { StateView } from '../../state/view.js';
import type { NamedState } from '../../api/context.js';
import { isStatelessAfter, type OperatorStep, type Topology } from '../../api/graph.js';
import type { JoinSpec, Side, Timed } from '../../api/join.js';
import { NO_KEY } from '../../api/keys.js';
import type { TaskHost } from '../host.js';
import type { InputChannel } from '../input-channel.js';
import { OperatorTask } from '../operator-task.js';
import { hasOrderedInput } from '../order.js';
import type { InputLayout } from '../task.js';
import { type Item, Tuple } from '../tuple.js';
import { InputProgress } from './input-progress.js';
import type { Join, JoinHost } from './join.js';
import { LatestJoin } from './latest.js';
import { type Pair, WithinJoin } from './within.js';

const WARN_AFTER_MS = 60_000;

/** One instance of a join step. It tells the two sides apart, and follows the progress of each. */
export class JoinTask extends OperatorTask implements JoinHost {
  readonly progress: Record<Side, InputProgress>;
  readonly common: StateView | undefined;
  readonly isRightOrdered: boolean;
  private readonly spec: JoinSpec;
  private readonly join: Join;
  /** The watermark that was last forwarded. */
  private heldBack = -Infinity;

  constructor(host: TaskHost, topology: Topology, step: OperatorStep, parallelism?: number) {
    super(host, step, isStatelessAfter(topology, step), parallelism);
    const spec = (this.spec = step.operator.join!);
    const [right, ...moreRight] = step.inputs.slice(spec.leftInputs);
    const { onEach, maxParallelism = 1 } = topology.steps.find(({ name }) => name === right!.from)!;
    this.isRightOrdered =
      moreRight.length === 0 &&
      hasOrderedInput(topology, right!.from) &&
      (onEach === undefined || onEach === step.onEach) &&
      (maxParallelism === 1 || !right!.keyOf);
    this.progress = { left: new InputProgress(host, spec), right: new InputProgress(host, spec) };
    const noKey = { key: () => NO_KEY, now: () => this.turns.now(), isSpread: () => false, cause: () => 0 };
    this.common = right!.broadcast ? new StateView(this.store, false, noKey) : undefined;
    this.join = spec.kind === 'joinLatest' ? new LatestJoin(this, spec) : new WithinJoin(this, spec);
  }

  override get crossesKeys(): undefined {
    return undefined;
  }

  override describeInputs(layout: InputLayout): void {
    super.describeInputs(layout);
    for (const channel of this.inputChannels)
      this.progress[this.sideOf(channel.inputIndex)].channels.push(channel);
    for (const index of layout.missing) this.progress[this.sideOf(index)].isPartial = true;
  }

  override take(item: Item, channel: InputChannel): void {
    if (item instanceof Tuple) item.heldBy = this.sideOf(channel.inputIndex);
    super.take(item, channel);
  }

  override redeliverInput(tuple: Tuple): void {
    this.meter.received++;
    if (tuple.heldBy === 'left' || tuple.heldBy === 'right') return this.process(tuple);
    if (tuple.heldBy !== 'pair') return this.reject(tuple, 'the step was no join when it rejected this');
    const { left, right } = tuple.value as Pair;
    this.emitCombined(left, right, tuple);
  }

  currentKey(): string {
    return this.turns.current.key;
  }

  withKey(key: string, action: () => void): void {
    const { origin, branch } = this.turns.current;
    this.turns.run(new Tuple(undefined, key, origin, branch), action);
  }

  setTimer(timer: Pick<NamedState<unknown>, 'wakeAt'>, time: number | undefined): void {
    if (time === undefined || time > this.turns.now()) return timer.wakeAt(time);
    const earlier = new Tuple(undefined, this.currentKey(), { log: '', position: 0, at: time - 1 }, 0);
    this.turns.run(earlier, () => timer.wakeAt(time));
  }

  emitCombined(left: unknown, right: unknown, cause: Tuple): void {
    let result: unknown;
    try {
      result = this.spec.combine(left, right);
    } catch (error) {
      return this.reject(cause, error);
    }
    if (!(result instanceof Promise)) return this.emit(result, cause);
    // An unhandled rejection would end the process.
    result.catch(() => {});
    this.reject(cause, 'combine gave a promise: do asynchronous work in a later step');
  }

  drop(reason: string): void {
    this.meter.drop(reason);
  }

  protected override process(tuple: Tuple): void {
    const side = tuple.heldBy as Side;
    const time = (tuple.value as Partial<Timed> | null | undefined)?.time;
    if (!Number.isFinite(time))
      return this.reject(tuple, `a ${side} tuple needs a time that is a finite number of ms`);
    this.turns.triggerTime = tuple.origin.at;
    this.turns.run(tuple, () => this.join.take(side, tuple, time!));
    this.flushIfDue();
  }

  protected override onWatermark(): void {
    const watermark = this.inputChannels.reduce(
      (least, channel) => Math.min(least, channel.watermark),
      Infinity,
    );
    for (const side of ['left', 'right'] as const) {
      const progress = this.progress[side];
      progress.update(watermark);
      const isAwaited = side === 'right' || this.spec.kind === 'joinWithin';
      if (isAwaited && progress.lagMs > WARN_AFTER_MS && !this.host.context.replaying)
        this.host.context.warn(`it waits for its ${side} input, which is disconnected, away or catching up`);
    }
    super.onWatermark();
  }

  protected override get timerTime(): number {
    return this.join.timerTime;
  }

  protected override outputWatermark(): number {
    const first = this.store!.firstDue(this.watermark + 1);
    if (first !== 'again') this.heldBack = Math.max(this.heldBack, first ? first.dueAt - 1 : this.watermark);
    return (this.heldBack = Math.min(this.heldBack, this.watermark));
  }

  private sideOf(inputIndex: number): Side {
    return inputIndex < this.spec.leftInputs ? 'left' : 'right';
  }
}
