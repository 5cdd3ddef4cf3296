import type { Duplex } from 'node:stream';
import { oncePerTurn, systemClock, type Cancel } from '../../platform/clock.js';
import { Queue } from '../../platform/queue.js';
import { InFlight } from '../../transport/mqtt/in-flight.js';
import { encodePublish, joined, type Publication } from '../../transport/mqtt/packets.js';

const MAX_IN_FLIGHT = 512;
/** Past this backlog, publishers wait for the subscriber, but for no longer than `MAX_WAIT_MS`. */
const CONGESTED_BYTES = 4 * 2 ** 20;
const MAX_WAIT_MS = 1_000;
export const MAX_BACKLOG_BYTES = 64 * 2 ** 20;

/** Roughly the memory that a queued message takes. */
export const memorySizeOf = ({ topic, payload }: Publication): number => 200 + topic.length + payload.length;

/** The messages for one connection that need not outlive it. They are sent in order, with one socket write a turn. */
export class MemoryQueue {
  private readonly queued = new Queue<Publication>();
  private readonly inFlight = new InFlight<Publication>(MAX_IN_FLIGHT);
  /** The memory size of the messages that are queued or in flight. */
  private heldBytes = 0;
  private packets: Buffer[] = [];
  private packetBytes = 0;
  private publishers: (() => void)[] = [];
  private cancelWait: Cancel | undefined;
  /** The subscriber stayed congested for `MAX_WAIT_MS`, so publishers no longer wait for it. */
  private stalled = false;
  private overflowing = false;
  private readonly flushSoon = oncePerTurn(systemClock, () => this.flush());

  /** `onOverflow` is called when dropping starts, and not again until the subscriber has caught up. */
  constructor(
    private readonly socket: Duplex,
    private readonly onOverflow: () => void,
  ) {
    socket.once('close', () => this.releasePublishers());
  }

  get isCongested(): boolean {
    return !this.stalled && this.backlog >= CONGESTED_BYTES && this.socket.writable;
  }

  sendAtMostOnce(message: Publication): void {
    if (this.hasRoom()) this.write(encodePublish(message, 0, 4));
  }

  sendAtLeastOnce(message: Publication): void {
    if (!this.hasRoom()) return;
    this.queued.push(message);
    this.heldBytes += memorySizeOf(message);
    this.fillWindow();
  }

  acknowledge(packetId: number): void {
    const message = this.inFlight.take(packetId);
    if (!message) return;
    this.heldBytes -= memorySizeOf(message);
    this.fillWindow();
    this.onProgress();
  }

  /** Calls `proceed` when a publisher may go on. */
  whenReady(proceed: () => void): void {
    if (!this.isCongested) return proceed();
    this.publishers.push(proceed);
    this.cancelWait ??= systemClock.after(MAX_WAIT_MS, () => {
      this.stalled = true;
      this.releasePublishers();
    });
  }

  private get backlog(): number {
    return Math.max(this.heldBytes, this.packetBytes + this.socket.writableLength);
  }

  private hasRoom(): boolean {
    if (this.backlog < MAX_BACKLOG_BYTES) return true;
    if (!this.overflowing) this.onOverflow();
    this.overflowing = true;
    return false;
  }

  private fillWindow(): void {
    while (this.inFlight.size < MAX_IN_FLIGHT && this.queued.length > 0) {
      const message = this.queued.shift()!;
      this.write(encodePublish(message, this.inFlight.add(message), 4));
    }
  }

  private write(packet: Buffer): void {
    this.packets.push(packet);
    this.packetBytes += packet.length;
    this.flushSoon();
  }

  private flush(): void {
    if (this.packets.length > 0 && this.socket.writable) {
      this.socket.write(joined(this.packets), () => this.onProgress());
    }
    this.packets = [];
    this.packetBytes = 0;
  }

  private onProgress(): void {
    if (this.backlog >= CONGESTED_BYTES) return;
    this.stalled = this.overflowing = false;
    if (this.publishers.length > 0) this.releasePublishers();
  }

  private releasePublishers(): void {
    this.cancelWait?.();
    this.cancelWait = undefined;
    for (const proceed of this.publishers.splice(0)) proceed();
  }
}
