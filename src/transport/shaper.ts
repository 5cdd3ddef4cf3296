// Imposes a cluster file's delays and bandwidth limits on what local nodes send each other. One `LinkShaper` times
// the messages of all senders, since they share the links. Each sender holds its own messages until their time.
import { transferMs } from '../model/link.js';
import type { Cancel, Clock } from '../platform/clock.js';
import { ensure } from '../platform/collections.js';
import { Queue } from '../platform/queue.js';
import type { OpenBus } from './bus.js';
import { type Hop, type LinkSpec, pathsFrom } from './links.js';

/** Past this much for one receiver, a sender drops, as a router would. */
const MAX_HELD_BYTES = 16 * 2 ** 20;

/** Runs actions in the order given, each no sooner than it is due. */
class DelayQueue {
  private readonly queue = new Queue<{ dueAt: number; action(): void }>();
  private cancel: Cancel | undefined;

  constructor(private readonly clock: Clock) {}

  add(dueAt: number, action: () => void): void {
    this.queue.push({ dueAt, action });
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
      next.action();
    }
  }
}

export class LinkShaper {
  private links: readonly LinkSpec[] = [];
  private readonly paths = new Map<string, ReturnType<typeof pathsFrom>>();
  /** By direction of a link: when it will have carried all that has reached it. */
  private readonly freeAt = new Map<string, number>();
  /** The messages that are crossing a link to the next, or are on the last link of their path. */
  private readonly queues = new Map<string, DelayQueue>();

  constructor(private readonly clock: Clock) {}

  /** Messages that are on their way keep their paths. */
  setLinks(links: readonly LinkSpec[]): void {
    this.links = links;
    this.paths.clear();
  }

  /** Calls `onArrival` when a message of this size, sent now, has arrived. */
  carry(from: string, to: string, bytes: number, onArrival: () => void): void {
    const hops = ensure(this.paths, from, () => pathsFrom(from, this.links)).get(to)?.hops ?? [];
    const now = this.clock.monotonic();
    const arrive = (at: number): void => this.queueOf(`path ${from} ${to}`).add(at, onArrival);
    if (hops.length === 0) arrive(now);
    else this.cross(hops, bytes, { first: now, last: now }, arrive);
  }

  close(): void {
    for (const queue of this.queues.values()) queue.close();
  }

  /** `at` is when a message's first and last bytes reach the first hop. Like packets, they go on one by one. */
  private cross(
    hops: Hop[],
    bytes: number,
    at: Record<'first' | 'last', number>,
    onArrival: (at: number) => void,
  ): void {
    const [{ from, to, delayMs, mbps }, ...rest] = hops as [Hop, ...Hop[]];
    const link = `link ${from} ${to}`;
    const startAt = Math.max(at.first, this.freeAt.get(link) ?? -Infinity);
    const endAt = startAt + transferMs(bytes, mbps);
    this.freeAt.set(link, endAt);
    const next = { first: startAt + delayMs, last: Math.max(endAt, at.last) + delayMs };
    if (rest.length > 0) this.queueOf(link).add(next.first, () => this.cross(rest, bytes, next, onArrival));
    else onArrival(next.last);
  }

  private queueOf(key: string): DelayQueue {
    return ensure(this.queues, key, () => new DelayQueue(this.clock));
  }
}

/** Asks a shaper to time a message. */
export type Carry = (to: string, bytes: number, onArrival: () => void) => void;

/** Holds what one node publishes until the shaper says that it has arrived. */
export class ShapedSender {
  /** While false, messages go at once, unless they would overtake others. */
  isShaped = true;
  private readonly held = new Map<string, { bytes: number; sends: Queue<() => void> }>();

  constructor(
    private readonly carry: Carry,
    /** The local node that receives on a topic, if one does. */
    private readonly receiverOf: (topic: string) => string | undefined,
    /** The links on the way to a local node. */
    private readonly hopsTo: (receiver: string | undefined) => readonly Hop[] = () => [],
  ) {}

  around(openBus: OpenBus): OpenBus {
    return (listener) => {
      const bus = openBus(listener);
      return {
        get connected() {
          return bus.connected;
        },
        publish: (topic, bytes) => {
          const receiver = this.isShaped || this.held.size > 0 ? this.receiverOf(topic) : undefined;
          if (receiver === undefined) bus.publish(topic, bytes);
          else this.hold(receiver, bytes.length, () => bus.publish(topic, bytes));
        },
        linksTo: (topic) => this.hopsTo(this.receiverOf(topic)),
        close: () => bus.close(),
      };
    };
  }

  private hold(receiver: string, bytes: number, send: () => void): void {
    const held = ensure(this.held, receiver, () => ({ bytes: 0, sends: new Queue<() => void>() }));
    if (held.bytes > MAX_HELD_BYTES) return;
    held.bytes += bytes;
    held.sends.push(send);
    // Each arrival releases the oldest message, so that order holds when a path changes.
    this.carry(receiver, bytes, () => {
      held.bytes -= bytes;
      held.sends.shift()!();
      if (held.sends.length === 0) this.held.delete(receiver);
    });
  }
}
