// Carries a message of the bus that is too large for one MQTT packet. A fragment is:
//   0xff | sender (8) | the message's serial (4) | offset (4) | the message's length (4) | data
// A broker keeps one sender's order, so a gap means a loss. The whole message is then lost, which a bus allows.
import { randomBytes } from 'node:crypto';

/** No whole message starts with this byte: it starts with its format's version, or is text. */
const FRAGMENT_TAG = 0xff;
const AT = { sender: 1, serial: 9, offset: 13, length: 17, data: 21 };
/** Fragments are not signed, so unfinished messages are bounded. Past these limits, the oldest is dropped. */
const MAX_WAITING = { bytes: 32 * 2 ** 20, senders: 1_000 };
const MIN_DATA_BYTES = 32;

export class Fragmenter {
  private readonly sender = randomBytes(AT.serial - AT.sender);
  private serial = 0;

  /** Returns the message itself if it fits. */
  split(message: Uint8Array, maxBytes: number): Uint8Array[] {
    if (message.length <= maxBytes && message[0] !== FRAGMENT_TAG) return [message];
    this.serial = (this.serial + 1) >>> 0;
    const dataBytes = Math.max(MIN_DATA_BYTES, maxBytes - AT.data);
    const fragments: Buffer[] = [];
    for (let offset = 0; offset < message.length; offset += dataBytes) {
      const data = message.subarray(offset, offset + dataBytes);
      const fragment = Buffer.allocUnsafe(AT.data + data.length);
      fragment[0] = FRAGMENT_TAG;
      fragment.set(this.sender, AT.sender);
      fragment.writeUInt32BE(this.serial, AT.serial);
      fragment.writeUInt32BE(offset, AT.offset);
      fragment.writeUInt32BE(message.length, AT.length);
      fragment.set(data, AT.data);
      fragments.push(fragment);
    }
    return fragments;
  }
}

interface Unfinished {
  serial: number;
  parts: Buffer[];
  bytes: number;
}

export class Reassembler {
  /** By sender, least recently heard first. */
  private readonly waiting = new Map<string, Unfinished>();
  private waitingBytes = 0;

  /** Returns the whole message, if `payload` is one or completes one. */
  add(payload: Buffer): Buffer | undefined {
    if (payload[0] !== FRAGMENT_TAG || payload.length <= AT.data) return payload;
    const sender = payload.toString('latin1', AT.sender, AT.serial);
    const [serial, offset] = [payload.readUInt32BE(AT.serial), payload.readUInt32BE(AT.offset)];
    const earlier = this.take(sender);
    const message = offset === 0 ? { serial, parts: [], bytes: 0 } : earlier;
    if (message?.serial !== serial || message.bytes !== offset) return undefined;

    message.parts.push(payload.subarray(AT.data));
    message.bytes += payload.length - AT.data;
    if (message.bytes >= payload.readUInt32BE(AT.length)) return Buffer.concat(message.parts);
    this.waiting.set(sender, message);
    this.waitingBytes += message.bytes;
    for (const oldest of this.waiting.keys()) {
      if (this.waitingBytes <= MAX_WAITING.bytes && this.waiting.size <= MAX_WAITING.senders) break;
      this.take(oldest);
    }
    return undefined;
  }

  private take(sender: string): Unfinished | undefined {
    const message = this.waiting.get(sender);
    this.waiting.delete(sender);
    this.waitingBytes -= message?.bytes ?? 0;
    return message;
  }
}
