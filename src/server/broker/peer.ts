import { oncePerTurn, systemClock } from '../../platform/clock.js';
import { Queue } from '../../platform/queue.js';
import { encodePubacks, joined } from '../../transport/mqtt/packets.js';
import { Outbox, weightOf } from './outbox.js';
import type { PersistentSession } from './session.js';
import type { Valve } from './valve.js';

/** A client's socket is not read while its held and unsynced publishes weigh this much. */
const MAX_WAITING_BYTES = 2 * 2 ** 20;
const PUBREC = 0x50;

/** The granted QoS of each filter. */
export type Subscriptions = Map<string, number>;

interface Commit {
  /** The syncs that a message still waits for. */
  unsynced: number;
}

/** A message from a client, from its arrival to its acknowledgement. */
export interface Publish {
  topic: string;
  payload: Buffer;
  qos: number;
  retain: boolean;
  /** 0 if nobody is to be answered: at QoS 0, or for a will. */
  packetId: number;
  commit: Commit;
}

/** One connected client. Its publishes are taken, and then acknowledged, in the order in which they came. */
export class Peer {
  readonly outbox: Outbox;
  /** Those of a clean session. */
  readonly subscriptions: Subscriptions = new Map();
  session: PersistentSession | undefined;
  /** The QoS 2 publishes that were taken, and whose PUBREL has not come, by packet id. */
  unreleased = new Map<number, Commit>();
  /** Publishes that the broker cannot take yet. */
  private held = new Queue<Publish>();
  private readonly unacknowledged = new Queue<Publish>();
  waitingBytes = 0;
  readonly acknowledgeSoon = oncePerTurn(systemClock, () => this.acknowledge());

  constructor(
    readonly clientId: string,
    readonly clean: boolean,
    private readonly valve: Valve,
    onOverflow: () => void,
  ) {
    this.outbox = new Outbox(valve.socket, onOverflow);
  }

  get isHeld(): boolean {
    return this.held.length > 0;
  }

  get isGone(): boolean {
    return this.valve.destroyed;
  }

  receive(publish: Publish): void {
    this.held.push(publish);
    this.weigh(weightOf(publish));
  }

  /** Offers the held publishes to `take`, until it refuses one. */
  offer(take: (publish: Publish) => boolean): void {
    for (let next = this.held.peek(); next && take(next); next = this.held.peek()) {
      this.held.shift();
      if (next.packetId === 0) this.weigh(-weightOf(next));
      else this.unacknowledged.push(next);
      if (next.packetId !== 0 && next.commit.unsynced === 0) this.acknowledgeSoon();
    }
  }

  /** Forgets the held publishes that the client will send again, since they were never acknowledged. */
  dropUnanswered(): void {
    const { held } = this;
    this.held = new Queue();
    for (const publish of held) {
      if (publish.packetId === 0) this.held.push(publish);
      else this.waitingBytes -= weightOf(publish);
    }
  }

  /** Answers the publishes that are on disk. */
  acknowledge(): void {
    const done: Publish[] = [];
    while (this.unacknowledged.peek()?.commit.unsynced === 0) done.push(this.unacknowledged.shift()!);
    if (done.length === 0) return;
    const packets = encodePubacks(done.map(({ packetId }) => packetId));
    // A PUBREC differs from a PUBACK only in its first byte.
    for (const [i, { qos }] of done.entries()) if (qos === 2) packets[4 * i] = PUBREC;
    this.send([packets]);
    this.weigh(-done.reduce((sum, publish) => sum + weightOf(publish), 0));
  }

  send(packets: Buffer[]): void {
    const { socket } = this.valve;
    if (socket.writable) socket.write(joined(packets));
  }

  hangUp(): void {
    this.valve.destroy();
  }

  private weigh(bytes: number): void {
    this.waitingBytes += bytes;
    this.valve.setShut(this.waitingBytes >= MAX_WAITING_BYTES);
  }
}
