import type { JoinSpec } from '../../api/join.js';
import type { TaskHost } from '../host.js';
import type { InputChannel } from '../input-channel.js';

/** How far one side of a join has got, in arrival time. */
export class InputProgress {
  readonly channels: InputChannel[] = [];
  /** The side has delivered all that was sent before this time, or `maxWaitMs` has run out for it. */
  complete = -Infinity;
  /** The other side's tuples that arrived before this time need wait no longer. */
  horizon = -Infinity;
  /** How far `complete` trails the side's watermark, because the side is disconnected, away or catching up. */
  lagMs = 0;
  /** A log that feeds this side is on a node that is away. */
  isPartial = false;
  private watermark = -Infinity;
  private readonly createdAt: number;
  private movedAt: number;

  constructor(
    private readonly host: TaskHost,
    private readonly spec: JoinSpec,
  ) {
    this.movedAt = this.createdAt = host.clock.now();
  }

  /** `taskWatermark` stands in for the watermark of a side that has no channel. */
  update(taskWatermark: number): void {
    const { waitMs, idleMs, maxWaitMs } = this.spec;
    const { clock, startedAt = -Infinity } = this.host;
    let watermark = this.channels.length > 0 ? Infinity : taskWatermark;
    let complete = this.isPartial ? -Infinity : Infinity;
    // The senders started with this task, so silence counts from then at the earliest.
    let activeAt = Math.max(startedAt, this.createdAt);
    for (const channel of this.channels) {
      watermark = Math.min(watermark, channel.watermark);
      complete = Math.min(complete, channel.complete);
      activeAt = Math.max(activeAt, channel.activeAt);
    }

    const now = clock.now();
    if (watermark !== this.watermark) [this.watermark, this.movedAt] = [watermark, now];
    // A buffer's watermark stands still while its writer is away, so `maxWaitMs` then runs by the wall clock.
    const time = now - this.movedAt > maxWaitMs ? now : watermark;
    this.complete = complete = Math.max(complete, time - maxWaitMs);
    this.lagMs = time - Math.max(complete, this.createdAt);

    // Just after a start, the side may still deliver what its broker has queued.
    const isStarting = complete >= startedAt && complete <= startedAt + Math.min(idleMs, waitMs);
    if (isStarting) this.horizon = -Infinity;
    else this.horizon = complete > activeAt + idleMs ? complete : complete - waitMs;
  }
}
