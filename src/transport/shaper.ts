// Adds a cluster file's delays and bandwidth limits to what one local node sends to the others.
import type { Cancel, Clock } from '../platform/clock.js';
import { ensure } from '../platform/collections.js';
import { Queue } from '../platform/queue.js';
import type { Bus, OpenBus } from './bus.js';
import { bytesPerMs } from '../model/link.js';
import { type LinkSpec, pathsFrom } from './links.js';

/** Past this a link drops, as a router would. */
const MAX_QUEUED_BYTES = 16 * 2 ** 20;

/** The messages on their way to one node, in order. */
class DelayQueue {
  private readonly queue = new Queue<{ dueAt: number; bytes: number; send(): void }>();
  private cancel: Cancel | undefined;
  bytes = 0;

  constructor(private readonly clock: Clock) {}

  add(dueAt: number, bytes: number, send: () => void): void {
    this.queue.push({ dueAt, bytes, send });
    this.bytes += bytes;
    if (this.queue.length === 1) this.release();
  }

  close(): void {
    this.cancel?.();
  }

  private release(): void {
    for (let next; (next = this.queue.peek());) {
      const leftMs = next.dueAt - this.clock.monotonic();
      if (leftMs > 0) return void (this.cancel = this.clock.after(leftMs, () => this.release()));
      this.queue.shift();
      this.bytes -= next.bytes;
      next.send();
    }
  }
}

export class LinkShaper {
  private paths: ReturnType<typeof pathsFrom> = new Map();
  private readonly queues = new Map<string, DelayQueue>();
  /** By neighbour: when the link to that node will have carried all that is queued for it. */
  private readonly freeAt = new Map<string, number>();

  constructor(
    private readonly node: string,
    private readonly clock: Clock,
    /** The local node that receives on a topic, if one does. */
    private readonly receiverOf: (topic: string) => string | undefined,
  ) {}

  /** Messages that are already queued keep their delivery times, and are not overtaken. */
  setLinks(links: readonly LinkSpec[]): void {
    this.paths = pathsFrom(this.node, links);
  }

  around(openBus: OpenBus): OpenBus {
    return (listener) => {
      const bus = openBus(listener);
      return {
        get connected() {
          return bus.connected;
        },
        publish: (topic, bytes) => this.publish(bus, topic, bytes),
        close: () => {
          for (const queue of this.queues.values()) queue.close();
          return bus.close();
        },
      };
    };
  }

  private publish(bus: Bus, topic: string, bytes: Uint8Array): void {
    if (this.paths.size === 0 && this.queues.size === 0) return bus.publish(topic, bytes);
    const receiver = this.receiverOf(topic);
    if (receiver === undefined) return bus.publish(topic, bytes);
    const { delayMs = 0, mbps = Infinity, via = receiver } = this.paths.get(receiver) ?? {};
    const queue = ensure(this.queues, receiver, () => new DelayQueue(this.clock));
    if (queue.bytes > MAX_QUEUED_BYTES) return;
    const startAt = Math.max(this.clock.monotonic(), this.freeAt.get(via) ?? -Infinity);
    const sentAt = startAt + bytes.length / bytesPerMs(mbps);
    this.freeAt.set(via, sentAt);
    queue.add(sentAt + delayMs, bytes.length, () => bus.publish(topic, bytes));
  }
}
