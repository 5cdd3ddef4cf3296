import { oncePerTurn, systemClock } from '../../platform/clock.js';
import { Queue } from '../../platform/queue.js';
import { encodePubacks, joined } from '../../transport/mqtt/packets.js';
import type { DiskQueue } from './disk-queue.js';
import { MAX_BACKLOG_BYTES, MemoryQueue, memorySizeOf } from './memory-queue.js';
import type { PersistentSession } from './session.js';
import type { PausableStream } from './pausable-stream.js';

/** A client's socket is not read while its held and unsynced publishes take this much memory. */
const MAX_WAITING_BYTES = 2 * 2 ** 20;
const PUBREC = 0x50;

/** The granted QoS of each filter. */
export type Subscriptions = Map<string, number>;

interface Commit {
  /** How many journals have yet to sync the message. */
  unsynced: number;
}

/** A message from a client, from its arrival to its acknowledgement. */
export interface Publish {
  topic: string;
  payload: Buffer;
  qos: number;
  retain: boolean;
  /** 0 if no acknowledgement is due: at QoS 0, or for a will. */
  packetId: number;
  commit: Commit;
}

/** One connection of a client. Its publishes are routed, and then acknowledged, in the order in which they arrived. */
export class Client {
  readonly memoryQueue: MemoryQueue;
  /** The subscriptions of a clean session. A persistent session keeps its own. */
  readonly subscriptions: Subscriptions = new Map();
  session: PersistentSession | undefined;
  /** The QoS 2 publishes that have been routed and whose PUBREL has not arrived, by packet id. */
  awaitingPubrel = new Map<number, Commit>();
  /** Publishes that the router cannot take yet. */
  private held = new Queue<Publish>();
  private readonly unacknowledged = new Queue<Publish>();
  /** The memory size of the held and the unacknowledged publishes. */
  waitingBytes = 0;
  readonly acknowledgeSoon = oncePerTurn(systemClock, () => this.acknowledge());

  constructor(
    readonly clientId: string,
    readonly clean: boolean,
    private readonly stream: PausableStream,
    warn: (message: string) => void,
  ) {
    this.memoryQueue = new MemoryQueue(stream.socket, () =>
      warn(`the embedded broker holds ${MAX_BACKLOG_BYTES / 2 ** 20} MB for ${clientId}, and drops the rest`),
    );
  }

  /** The queue of the client's persistent session, unless a newer connection has taken the session over. */
  get diskQueue(): DiskQueue | undefined {
    return this.session?.client === this ? this.session.queue : undefined;
  }

  get isHeld(): boolean {
    return this.held.length > 0;
  }

  get heldTopics(): Set<string> {
    return new Set(Array.from(this.held, ({ topic }) => topic));
  }

  get isDisconnected(): boolean {
    return this.stream.destroyed;
  }

  receive(publish: Publish): void {
    this.held.push(publish);
    this.addWaitingBytes(memorySizeOf(publish));
  }

  /** Offers the held publishes to `take`, until it refuses one. */
  offer(take: (publish: Publish) => boolean): void {
    for (let next = this.held.peek(); next && take(next); next = this.held.peek()) {
      this.held.shift();
      if (next.packetId === 0) this.addWaitingBytes(-memorySizeOf(next));
      else this.unacknowledged.push(next);
      if (next.packetId !== 0 && next.commit.unsynced === 0) this.acknowledgeSoon();
    }
  }

  /** Forgets the held publishes that the client will send again, since they were never acknowledged. */
  dropUnacknowledged(): void {
    const { held } = this;
    this.held = new Queue();
    for (const publish of held) {
      if (publish.packetId === 0) this.held.push(publish);
      else this.waitingBytes -= memorySizeOf(publish);
    }
  }

  /** Acknowledges the publishes that are synced, up to the first that is not. */
  acknowledge(): void {
    const done: Publish[] = [];
    while (this.unacknowledged.peek()?.commit.unsynced === 0) done.push(this.unacknowledged.shift()!);
    if (done.length === 0) return;
    const packets = encodePubacks(done.map(({ packetId }) => packetId));
    // A PUBREC differs from a PUBACK only in its first byte.
    for (const [i, { qos }] of done.entries()) if (qos === 2) packets[4 * i] = PUBREC;
    this.send([packets]);
    this.addWaitingBytes(-done.reduce((sum, publish) => sum + memorySizeOf(publish), 0));
  }

  send(packets: Buffer[]): void {
    const { socket } = this.stream;
    if (socket.writable) socket.write(joined(packets));
  }

  disconnect(): void {
    this.stream.destroy();
  }

  private addWaitingBytes(bytes: number): void {
    this.waitingBytes += bytes;
    this.stream.setPaused(this.waitingBytes >= MAX_WAITING_BYTES);
  }
}
