import type { LoggedValue } from 'freshet';
import type { Message } from '../reading.js';

/**
 * Recognises what a resumed session repeats because its acknowledgement was lost. Repeats come first, with
 * their old packet ids. The DUP flag is no help: some brokers never set it.
 */
export class Redeliveries {
  private readonly byPacketId: Map<unknown, Message>;

  /** Each value's receipt is its packet id. */
  constructor(logged: readonly LoggedValue<Message>[]) {
    this.byPacketId = new Map(logged.map(({ receipt, value }) => [receipt, value]));
  }

  /** The first message that is not a repeat ends them. */
  isRepeat(packetId: number, { topic, payload }: Message): boolean {
    if (packetId === 0 || this.byPacketId.size === 0) return false;
    const logged = this.byPacketId.get(packetId);
    if (logged?.topic === topic && Buffer.compare(logged.payload, payload) === 0) {
      return this.byPacketId.delete(packetId);
    }
    this.byPacketId.clear();
    return false;
  }
}
