// Mosquitto discards packets once a client's socket is full and `max_queued_messages` more are waiting for it. A QoS 1
// message that is discarded in this way stays in the session, and is sent again only on a new connection. So a
// subscriber that has been that far behind connects again, if the packet ids then skip or the messages stop.
import { type Cancel, every, systemClock } from '../../platform/clock.js';
import { packetIdAfter } from './packets.js';

/** Mosquitto's default queue of 1,000 packets, less room for the PINGRESPs among them. */
const FAR_BEHIND = 900;
/** Close to the 65,535 messages that can be in flight, beyond which a broker's drops are final. */
const NEARLY_FULL = 60_000;
const SILENCE_MS = 1_000;

interface WithheldEvents {
  /** Messages may have been withheld, and a new connection would bring them. */
  onWithheld(): void;
  /** The backlog was so long that the broker may have dropped messages for good. */
  onOverflow(): void;
}

/** A run of consecutive messages that the broker held at once. */
export interface Backlog {
  length: number;
  lastId: number;
}

/** Watches the QoS 1 messages of one connection. */
export class WithheldDetector {
  private received = 0;
  /** `received`, when the last answered ping was sent. A PINGRESP queues behind all that the broker had sent by then. */
  private confirmed = 0;
  /** `received` less `confirmed`, as of the last message. */
  private behind = 0;
  private lastId = 0;
  /** How many packet ids followed the one before. Ids that a broker picks in another way say nothing. */
  private consecutive = 0;
  private isSilent = false;
  private hasFired = false;
  readonly close: Cancel = every(systemClock, SILENCE_MS, () => this.check());

  /** `inherited` is the `backlog` of the connection that this one replaces. */
  constructor(
    private readonly events: WithheldEvents,
    private inherited?: Backlog,
  ) {}

  get backlog(): Backlog {
    return this.inherited ?? { length: this.behind, lastId: this.lastId };
  }

  /** Whether to handle this message. After a gap none is handled, so that the new connection brings them in order. */
  admits(packetId: number): boolean {
    if (packetId === 0) return true;
    if (this.hasFired) return false;
    if (packetId === packetIdAfter(this.lastId)) this.consecutive++;
    else if (this.mayHaveMissed) {
      this.fire();
      return false;
    }
    this.lastId = packetId;
    this.isSilent = false;
    this.behind = ++this.received - this.confirmed;
    const { inherited } = this;
    // A redelivery is already counted.
    if (inherited && packetId === packetIdAfter(inherited.lastId))
      this.inherited = { length: inherited.length + 1, lastId: packetId };
    if ((this.inherited?.length ?? this.behind) >= NEARLY_FULL) this.events.onOverflow();
    return true;
  }

  async track(ping: Promise<boolean>): Promise<boolean> {
    const { received } = this;
    const isAnswered = await ping;
    if (isAnswered) this.confirmed = received;
    return isAnswered;
  }

  private get mayHaveMissed(): boolean {
    return this.behind >= FAR_BEHIND && this.consecutive >= FAR_BEHIND;
  }

  private check(): void {
    if (this.isSilent && this.mayHaveMissed) this.fire();
    else if (this.behind < FAR_BEHIND) this.inherited = undefined;
    this.isSilent = true;
  }

  private fire(): void {
    this.hasFired = true;
    this.close();
    this.events.onWithheld();
  }
}
