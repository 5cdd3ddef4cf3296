import { createHash } from 'node:crypto';
import type { LoggedValue, mqtt } from 'freshet';
import type { Message } from '../reading.js';

/** NATS redelivers a message 30 s after it first sent it, among new messages. Other brokers redeliver at once. */
const WAIT_MS = 120_000;

/** A logged message that the broker may send again. */
type ExpectedRedelivery = [packetId: number, digest: string];

function digestOf({ topic, payload }: Message): string {
  return createHash('sha256').update(`${topic}\0`).update(payload).digest('base64').slice(0, 16);
}

/**
 * Recognises the messages that a resumed session redelivers because their acknowledgements were lost. A redelivery has
 * the packet id, topic and payload of a logged message, but so may a new message. So it must also have the DUP flag.
 * Some brokers never set that flag, so a match with an unconfirmed record also counts, until the first new message
 * arrives.
 */
export class RedeliveryDetector {
  private readonly digests: Map<number, string>;
  /** The packet ids that count as redelivered even without the DUP flag. */
  private readonly unconfirmed = new Set<number>();
  /** Redeliveries whose acknowledgements may be lost too, so that the next connection brings them again. */
  private readonly skipped = new Map<number, string>();
  private readonly giveUpAt = performance.now() + WAIT_MS;

  /** Each value's receipt is its packet id. `overdue` is what an earlier connection was still expecting. */
  constructor(unconfirmed: Iterable<LoggedValue<Message>>, overdue: readonly ExpectedRedelivery[]) {
    this.digests = new Map(overdue);
    for (const { receipt, value } of unconfirmed) {
      if (!receipt) continue;
      this.digests.set(receipt as number, digestOf(value));
      this.unconfirmed.add(receipt as number);
    }
  }

  get expected(): ExpectedRedelivery[] {
    return [...this.skipped, ...this.live];
  }

  onConfirmed(packetIds: readonly number[]): void {
    if (this.skipped.size > 0) for (const packetId of packetIds) this.skipped.delete(packetId);
  }

  isRedelivery({ packetId, dup }: mqtt.IncomingMessage, message: Message): boolean {
    if (packetId === 0 || this.live.size === 0) return false;
    const digest = this.digests.get(packetId);
    this.digests.delete(packetId);
    if (digest && (dup || this.unconfirmed.has(packetId)) && digest === digestOf(message)) {
      this.skipped.set(packetId, digest);
      return true;
    }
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
