import type { Clock } from '../platform/clock.js';
import { Queue } from '../platform/queue.js';
import type { Task } from './task.js';
import { type Item, type OutputChannel, QUEUE_WEIGHT, Tuple, type Watermark, weightOf } from './tuple.js';

/** The rate at which a task takes tuples is counted over this long, and is taken to be at least this many. */
const PACE = { ms: 500, least: 8 };

/** The receiving end of a channel. Sending is a direct call while the task can take input, and queues otherwise. */
export class InputChannel implements OutputChannel {
  /** The channel has delivered a barrier, and is blocked until the task's other channels have too. */
  atBarrier = false;
  /** The fields of the last `Watermark`. */
  watermark = -Infinity;
  complete = -Infinity;
  activeAt = -Infinity;
  /** Which of its step's inputs the channel belongs to. */
  inputIndex = 0;
  /** The stream is divided among the step's parallel instances, not broadcast to them all. */
  isShared = false;
  /** The number of tuples that the task has taken from this channel. */
  taken = 0;
  private readonly queue = new Queue<Item>();
  private weight = 0;
  private full = false;
  /** The tuples taken before the present count of the pace began, and in `PACE.ms` of the count before. */
  private pace = { since: -Infinity, takenBefore: 0, last: 0 };

  constructor(
    private readonly task: Pick<Task, 'isHeld' | 'take'>,
    private readonly clock: Clock,
    private readonly onPressure: (full: boolean) => void,
    /** A barrier waits behind the whole queue, so the queue is full once the task would need this long for it. */
    private readonly queueMs = Infinity,
  ) {}

  get length(): number {
    return this.queue.length;
  }

  /** The queued tuples, oldest first, on both sides of any barrier. */
  tuples(): Tuple[] {
    return [...this.queue].filter((item) => item instanceof Tuple);
  }

  send(item: Item): void {
    if (this.queue.length === 0 && !this.atBarrier && !this.task.isHeld) this.task.take(item, this);
    else this.enqueue(item, this.clock.monotonic());
  }

  enqueue(item: Item, now: number): void {
    if (item instanceof Tuple) {
      item.queuedAt = now;
      this.weight += weightOf(item);
    } else if ('watermark' in item && this.mergeWatermark(item)) {
      return;
    }
    this.queue.push(item);
    const { since, takenBefore } = this.pace;
    if (now - since >= PACE.ms)
      this.pace = {
        since: now,
        takenBefore: this.taken,
        last: ((this.taken - takenBefore) * PACE.ms) / (now - since),
      };
    if (!this.full && this.fullness >= 1) this.onPressure((this.full = true));
  }

  /** The next item that the task may take. */
  next(): Item | undefined {
    if (this.atBarrier) return undefined;
    const item = this.queue.shift();
    if (item instanceof Tuple) this.weight -= item.weight;
    if (this.full && this.fullness <= 0.5) this.onPressure((this.full = false));
    return item;
  }

  private get fullness(): number {
    // Behind a barrier, tuples wait for the other channels, and holding their sender would only leave it idle.
    if (this.atBarrier) return this.weight / QUEUE_WEIGHT;
    const pace = Math.max(PACE.least, this.pace.last, this.taken - this.pace.takenBefore);
    return Math.max(this.weight / QUEUE_WEIGHT, (this.queue.length * PACE.ms) / pace / this.queueMs);
  }

  /** Watermarks cause no backpressure, so consecutive ones are merged to bound the queue of a stalled task. */
  private mergeWatermark(item: Watermark): boolean {
    const last = this.queue.last();
    if (last === undefined || !('watermark' in last)) return false;
    Object.assign(last, item);
    return true;
  }
}
