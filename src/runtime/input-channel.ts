import type { Clock } from '../platform/clock.js';
import { Queue } from '../platform/queue.js';
import { type Item, type OutputChannel, QUEUE_WEIGHT, Tuple, weightOf } from './tuple.js';

/** What an inlet needs of its task. */
export interface Consumer {
  readonly isHeld: boolean;
  take(item: Item, inlet: InputChannel): void;
}

/** The receiving end of one channel. It is a plain call while the task can take input, and a queue otherwise. */
export class InputChannel implements OutputChannel {
  /** It has delivered a barrier that the task's other inlets have not. */
  atBarrier = false;
  watermark = -Infinity;
  /** Its input is divided among the parallel instances of its step, and not broadcast to them all. */
  isShared = false;
  /** Tuples that the task has taken from it. */
  taken = 0;
  private readonly queue = new Queue<Item>();
  private weight = 0;
  private full = false;

  constructor(
    private readonly task: Consumer,
    private readonly clock: Clock,
    private readonly onPressure: (full: boolean) => void,
  ) {}

  get length(): number {
    return this.queue.length;
  }

  /** The tuples that wait in it, oldest first, on both sides of any barrier. */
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
    } else if ('watermark' in item && this.mergeWatermark(item.watermark)) {
      return;
    }
    this.queue.push(item);
    if (!this.full && this.weight >= QUEUE_WEIGHT) this.onPressure((this.full = true));
  }

  /** The next item that the task may take. */
  next(): Item | undefined {
    if (this.atBarrier) return undefined;
    const item = this.queue.shift();
    if (item instanceof Tuple) this.weight -= item.weight;
    if (this.full && this.weight <= QUEUE_WEIGHT / 2) this.onPressure((this.full = false));
    return item;
  }

  /** Watermarks weigh nothing, so a run of them must not grow while the task is stalled. */
  private mergeWatermark(watermark: number): boolean {
    const last = this.queue.last();
    if (last === undefined || !('watermark' in last)) return false;
    last.watermark = watermark;
    return true;
  }
}
