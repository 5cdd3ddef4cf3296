// A link is a channel between tasks on different nodes. Its invariants:
// - Tuples, barriers and watermarks arrive once each, in the order sent, except that consecutive watermarks merge into
//   the latest. The stream underneath repairs loss and repetition. A link lasts one epoch, and is never resumed.
// - Memory is bounded at both ends. A full receiver pauses the stream, the stream stops asking for frames, and a full
//   queue here holds the sending task.
// - So is time, since a barrier waits behind all that is in flight. The queue here and the stream each hold about half
//   a second of what the link has been draining, and the receiver's queue holds a second of its task's work.
// - No timer delays an item. It leaves at once if the stream has room, and otherwise in a batch when there is room.
// - A tuple that cannot be encoded becomes a dead letter of the sending task, in the checkpoint of the next barrier.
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
import type { Flow } from '../transport/link-estimator.js';
import { type Outgoing, StreamReceiver, StreamSender } from '../transport/stream.js';
import { InFlightLimit } from './in-flight-limit.js';

const FRAMES_QUEUED = 4;
/** The receiver grants credit again when half is left, which must keep its task busy for a round trip. */
const RECEIVER_QUEUE_MS = 1_000;

// A frame is one flat array: the time at which its first item was sent, and then each item's tag and fields.
const ORIGIN = 0;
const TUPLE = 1;
const BARRIER = 2;
const WATERMARK = 3;
const CAUGHT_UP = 4;

function writeFrame(sentAt: number, items: readonly Item[]): Uint8Array {
  const fields: unknown[] = [sentAt];
  let origin: Origin | undefined;
  for (const item of items) {
    if (item instanceof Tuple) {
      if (item.origin !== origin) fields.push(ORIGIN, (origin = item.origin).log, origin.position, origin.at);
      fields.push(TUPLE, item.value, item.key, item.branch);
    } else if ('watermark' in item) fields.push(WATERMARK, item.watermark, item.complete, item.activeAt);
    else if ('caughtUp' in item) fields.push(CAUGHT_UP);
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
    else if (tag === WATERMARK) onItem({ watermark: next(), complete: next(), activeAt: next() });
    else if (tag === CAUGHT_UP) onItem({ caughtUp: true });
    else onItem({ barrier: next(), final: next() });
  }
  return sentAt;
}

export class RemoteOutputChannel implements OutputChannel, Flow {
  readonly from: string;
  readonly to: string;
  private readonly stream: StreamSender;
  private readonly queue = new Queue<Item>();
  private readonly inFlight = new InFlightLimit();
  private waitingSince = 0;
  private weight = 0;
  private full = false;
  /** How many items at the front of the queue were found encodable at an earlier barrier. */
  private checked = 0;

  constructor(
    endpoint: Endpoint,
    { peer, id, window, from, to }: Channel,
    private readonly sender: Task,
  ) {
    [this.from, this.to] = [from, to];
    const link = endpoint.openFlow(peer!, this);
    const onCredit = (frames: number): void =>
      this.inFlight.onCredit(frames, sender.clock.monotonic(), this.stream.roundTripMs);
    this.stream = new StreamSender(endpoint, peer!, id, window, () => this.nextFrame(), link, onCredit);
    sender.host.context.signal.addEventListener('abort', () => {
      this.stream.close();
      link.flows.delete(this);
    });
  }

  get queuedBytes(): number {
    return this.weight + this.stream.unsentBytes;
  }

  send(item: Item): void {
    const last = this.queue.last();
    if (item instanceof Tuple) this.weight += weightOf(item);
    else if ('watermark' in item && last && 'watermark' in last) return void Object.assign(last, item);
    else if ('barrier' in item) this.rejectUnencodable();
    if (!last) this.waitingSince = this.sender.clock.now();
    this.queue.push(item);
    this.stream.wake();
    if (!this.full && this.weight >= this.capacity) this.sender.onPressure((this.full = true));
  }

  private get capacity(): number {
    return Math.min(QUEUE_WEIGHT, this.inFlight.weight);
  }

  private nextFrame(): Outgoing | undefined {
    if (this.queue.length === 0 || this.inFlight.isReached) return undefined;
    const items: Item[] = [];
    const [weightBefore, weightAfter] = [this.weight, this.weight - this.capacity / FRAMES_QUEUED];
    while (this.queue.length > 0 && this.weight > weightAfter) {
      const item = this.queue.shift()!;
      if (item instanceof Tuple) this.weight -= item.weight;
      items.push(item);
    }
    this.checked = Math.max(0, this.checked - items.length);
    const wantsAck = this.inFlight.add(weightBefore - this.weight, this.sender.clock.monotonic());
    const bytes = this.encode(items);
    if (this.queue.length > 0) this.waitingSince = this.sender.clock.now();
    if (this.full && this.weight <= this.capacity / 2) this.sender.onPressure((this.full = false));
    return { bytes, wantsAck, skipsPoll: items.length === 1 && 'watermark' in items[0]! };
  }

  private encode(items: Item[]): Uint8Array {
    try {
      return writeFrame(this.waitingSince, items);
    } catch {
      const encodable = items.filter((item) => this.checkEncodable(item));
      return writeFrame(this.waitingSince, encodable);
    }
  }

  /** A tuple's dead letter belongs to the checkpoint of the barrier behind it, so the check cannot wait for its frame. */
  private rejectUnencodable(): void {
    for (let index = 0, { length } = this.queue; index < length; index++) {
      const item = this.queue.shift()!;
      if (index < this.checked || this.checkEncodable(item)) this.queue.push(item);
      else this.weight -= (item as Tuple).weight;
    }
    this.checked = this.queue.length;
  }

  /** Says whether an item can be encoded, and rejects it if not. */
  private checkEncodable(item: Item): boolean {
    const problem = item instanceof Tuple && encodingProblem(item.value);
    if (problem) this.sender.reject(item, problem);
    return !problem;
  }
}

/** The receiving end of a channel, with counters of the frames that it has received. */
export interface InboundChannel {
  readonly channel: Channel;
  readonly input: InputChannel;
  frames: number;
  /** Summed over frames. */
  transitMs: number;
}

export function receiveLink(endpoint: Endpoint, channel: Channel, receiver: Task): InboundChannel {
  const { clock } = receiver;
  const input = receiver.addInput((full) => stream.setPaused(full), RECEIVER_QUEUE_MS);
  const inbound = { channel, input, frames: 0, transitMs: 0 };
  const stream = new StreamReceiver(endpoint, channel.peer!, channel.id, (bytes) => {
    const now = clock.monotonic();
    const sentAt = readFrame(bytes, (item) => input.enqueue(item, now));
    inbound.frames++;
    inbound.transitMs += Math.max(0, clock.now() - sentAt);
    receiver.work();
  });
  receiver.host.context.signal.addEventListener('abort', stream.close);
  return inbound;
}
