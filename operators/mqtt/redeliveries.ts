import { createHash } from 'node:crypto';
import type { LoggedValue, mqtt } from 'freshet';
import type { Message } from '../reading.js';

/** NATS repeats a message 30 s after it first sent it, among new ones. Other brokers repeat at once. */
const WAIT_MS = 120_000;

/** A logged message that the broker may send again. */
export type Expected = [packetId: number, digest: string];

function digestOf({ topic, payload }: Message): string {
  return createHash('sha256').update(`${topic}\0`).update(payload).digest('base64').slice(0, 16);
}

/**
 * Recognises what a resumed session repeats because an acknowledgement did not reach it. A repeat has the packet
 * id, topic and payload of a logged message, but so may a new message. So it must also be marked DUP, or, since
 * some brokers mark none, come before any new message and match one that is not confirmed.
 */
export class Redeliveries {
  private readonly digests: Map<number, string>;
  /** The packet ids that need no DUP. */
  private readonly unconfirmed = new Set<number>();
  private readonly giveUpAt = performance.now() + WAIT_MS;

  /** Each value's receipt is its packet id. `overdue` is what an earlier connection was still expecting. */
  constructor(unconfirmed: Iterable<LoggedValue<Message>>, overdue: readonly Expected[]) {
    this.digests = new Map(overdue);
    for (const { receipt, value } of unconfirmed) {
      if (!receipt) continue;
      this.digests.set(receipt as number, digestOf(value));
      this.unconfirmed.add(receipt as number);
    }
  }

  get expected(): Expected[] {
    return [...this.live];
  }

  isRepeat({ packetId, dup }: mqtt.IncomingMessage, message: Message): boolean {
    if (packetId === 0 || this.live.size === 0) return false;
    const digest = this.digests.get(packetId);
    this.digests.delete(packetId);
    if (digest && (dup || this.unconfirmed.has(packetId)) && digest === digestOf(message)) return true;
    this.unconfirmed.clear();
    return false;
  }

  private get live(): Map<number, string> {
    if (this.digests.size > 0 && this.unconfirmed.size === 0 && performance.now() > this.giveUpAt) {
      this.digests.clear();
    }
    return this.digests;
  }
}
