// A channel between tasks on different nodes. It sends at once when idle, and in batches while the link is busy.
import { decode, encode, encodingProblem } from '../platform/codec.js';
import { Queue } from '../platform/queue.js';
import type { Channel } from '../protocol/regions.js';
import type { InputChannel } from '../runtime/input-channel.js';
import type { Task } from '../runtime/task.js';
import {
  type Item,
  type Origin,
  type OutputChannel,
  QUEUE_WEIGHT,
  Tuple,
  weightOf,
} from '../runtime/tuple.js';
import type { Endpoint } from '../transport/endpoint.js';
import { type Outgoing, StreamReceiver, StreamSender } from '../transport/stream.js';

const FRAME_WEIGHT = QUEUE_WEIGHT / 4;
const WINDOWS_QUEUED = 2;

// A frame is one flat array: the time at which its first item was sent, and then each item's tag and fields.
const ORIGIN = 0;
const TUPLE = 1;
const BARRIER = 2;
const WATERMARK = 3;

function writeFrame(sentAt: number, items: readonly Item[]): Uint8Array {
  const fields: unknown[] = [sentAt];
  let origin: Origin | undefined;
  for (const item of items) {
    if (item instanceof Tuple) {
      if (item.origin !== origin) fields.push(ORIGIN, (origin = item.origin).log, origin.position, origin.at);
      fields.push(TUPLE, item.value, item.key, item.branch);
    } else if ('watermark' in item) fields.push(WATERMARK, item.watermark);
    else fields.push(BARRIER, item.barrier, item.final);
  }
  return encode(fields);
}

/** Gives the time at which the frame was sent. */
function readFrame(bytes: Uint8Array, onItem: (item: Item) => void): number {
  const fields = decode<unknown[]>(bytes);
  let index = 0;
  const next = <T>(): T => fields[index++] as T;
  const sentAt = next<number>();
  let origin!: Origin;
  while (index < fields.length) {
    const tag = next<number>();
    if (tag === TUPLE) onItem(new Tuple(next(), next(), origin, next()));
    else if (tag === ORIGIN) origin = { log: next(), position: next(), at: next() };
    else if (tag === WATERMARK) onItem({ watermark: next() });
    else onItem({ barrier: next(), final: next() });
  }
  return sentAt;
}

export class RemoteOutputChannel implements OutputChannel {
  private readonly stream: StreamSender;
  private readonly outbox = new Queue<Item>();
  private waitingSince = 0;
  private weight = 0;
  private full = false;

  constructor(
    endpoint: Endpoint,
    { peer, id, window }: Channel,
    private readonly sender: Task,
  ) {
    this.stream = new StreamSender(endpoint, peer!, id, window, () => this.nextFrame());
    sender.host.context.signal.addEventListener('abort', () => this.stream.close());
  }

  send(item: Item): void {
    const last = this.outbox.last();
    if (item instanceof Tuple) this.weight += weightOf(item);
    else if ('watermark' in item && last && 'watermark' in last)
      return void (last.watermark = item.watermark);
    else if ('barrier' in item) this.rejectUnsendable();
    if (!last) this.waitingSince = this.sender.clock.now();
    this.outbox.push(item);
    this.stream.wake();
    if (!this.full && this.weight >= this.capacity) this.sender.onPressure((this.full = true));
  }

  /** A barrier waits behind all that is queued. On a slow link, it must arrive before the link next drops. */
  private get capacity(): number {
    return Math.min(QUEUE_WEIGHT, WINDOWS_QUEUED * this.stream.windowBytes);
  }

  private nextFrame(): Outgoing | undefined {
    if (this.outbox.length === 0) return undefined;
    const items: Item[] = [];
    const weightAfter = this.weight - FRAME_WEIGHT;
    while (this.outbox.length > 0 && this.weight > weightAfter) {
      const item = this.outbox.shift()!;
      if (item instanceof Tuple) this.weight -= item.weight;
      items.push(item);
    }
    const bytes = this.encode(items);
    if (this.outbox.length > 0) this.waitingSince = this.sender.clock.now();
    if (this.full && this.weight <= this.capacity / 2) this.sender.onPressure((this.full = false));
    return { bytes, casual: items.length === 1 && 'watermark' in items[0]! };
  }

  private encode(items: Item[]): Uint8Array {
    try {
      return writeFrame(this.waitingSince, items);
    } catch {
      return writeFrame(
        this.waitingSince,
        items.filter((item) => this.admits(item)),
      );
    }
  }

  /** The dead letter of a tuple belongs to the checkpoint of the barrier behind it, so it cannot wait for its frame. */
  private rejectUnsendable(): void {
    for (let left = this.outbox.length; left > 0; left--) {
      const item = this.outbox.shift()!;
      if (this.admits(item)) this.outbox.push(item);
      else this.weight -= (item as Tuple).weight;
    }
  }

  /** Rejects a tuple that cannot be encoded. */
  private admits(item: Item): boolean {
    const problem = item instanceof Tuple && encodingProblem(item.value);
    if (problem) this.sender.reject(item, problem);
    return !problem;
  }
}

/** The receiving end of a channel, and what has come through it. */
export interface Arrivals {
  readonly channel: Channel;
  readonly inlet: InputChannel;
  frames: number;
  /** Summed over frames. */
  transitMs: number;
}

export function receiveLink(endpoint: Endpoint, channel: Channel, receiver: Task): Arrivals {
  const { clock } = receiver;
  const inlet = receiver.addInput((full) => stream.setPaused(full));
  const arrivals = { channel, inlet, frames: 0, transitMs: 0 };
  const stream = new StreamReceiver(endpoint, channel.peer!, channel.id, (bytes) => {
    const now = clock.monotonic();
    const sentAt = readFrame(bytes, (item) => inlet.enqueue(item, now));
    arrivals.frames++;
    arrivals.transitMs += Math.max(0, clock.now() - sentAt);
    receiver.work();
  });
  receiver.host.context.signal.addEventListener('abort', stream.close);
  return arrivals;
}
