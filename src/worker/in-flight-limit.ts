// Limits what a link has in flight to what drains in a set time, as Flink's buffer debloating does. The drain rate is
// the rate at which the receiver grants credit, so it follows the network or the receiving task, whichever is slower.
// Amounts are tuples' weights. The limit shrinks only if credit is late, so a link that is idle between bursts keeps it.
import { Queue } from '../platform/queue.js';

/** How long a frame may wait for credit, beyond two round trips. */
const TARGET_MS = 500;
const WEIGHT = { least: 4 * 2 ** 10, first: 32 * 2 ** 10 };
/** The limit grows to no more than this multiple of what has been seen to drain. */
const MAX_GROWTH = 2;
/** With this many frames, one can cross while the credit for another comes back, however large they are. */
const LEAST_FRAMES = 2;
/** Credit is asked for this many times in each limit's worth, so that it is back before the limit is reached. */
const REQUESTS = 4;

export class InFlightLimit {
  weight = WEIGHT.first;
  /** Running totals of weight. */
  private readonly total = { sent: 0, requested: 0, credited: 0 };
  /** Running totals of frames, those without tuples included. */
  private readonly count = { sent: 0, credited: 0 };
  /** The frames of tuples that have no credit yet, each with the totals just after it was sent. */
  private readonly frames = new Queue<{ number: number; at: number; sent: number; credited: number }>();

  get isReached(): boolean {
    return this.frames.length >= LEAST_FRAMES && this.total.sent - this.total.credited >= this.weight;
  }

  /** Records a frame that is being sent. Returns whether it should ask for credit. */
  add(weight: number, now: number): boolean {
    const { total } = this;
    const number = ++this.count.sent;
    if (weight === 0) return false;
    this.frames.push({ number, at: now, sent: (total.sent += weight), credited: total.credited });
    if (total.sent - total.requested < this.weight / REQUESTS && !this.isReached) return false;
    total.requested = total.sent;
    return true;
  }

  /** The next `count` frames have credit. `roundTripMs` is that of the path without queueing. */
  onCredit(count: number, now: number, roundTripMs: number): void {
    const { frames, total } = this;
    const last = (this.count.credited += count);
    const oldest = frames.peek();
    if (!oldest || oldest.number > last) return;
    while ((frames.peek()?.number ?? Infinity) <= last) total.credited = frames.shift()!.sent;
    const drained = total.credited - oldest.credited;
    const headroom = (TARGET_MS + 2 * roundTripMs) / (now - oldest.at);
    this.weight =
      headroom < 1
        ? Math.max(WEIGHT.least, drained * headroom)
        : Math.max(this.weight, drained * Math.min(MAX_GROWTH, headroom));
  }
}
