// What one MQTT message between Freshet's processes holds, format 1:
//   version (1) | signature (16) | deflated (1) | from (8) | to (8) | counter (6) | address length (1) | address | body
// `from` and `to` are incarnations, so a message cannot be replayed to a process that started later.
import { createHmac, type KeyObject, timingSafeEqual } from 'node:crypto';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { DICTIONARY } from './dictionary.js';

/** Raise it when a message changes its fields, so that processes of different releases refuse each other by name. */
const WIRE_FORMAT = 2;
const SIGNED_FROM = 17;
const HEADER_BYTES = 41;
const WORTH_DEFLATING = 64;
/** The best compression is quick enough for a message of up to this size. */
const SMALL_BYTES = 4_096;

/** Addresses become topics, so an address that arrives unsigned must be checked before anyone replies to it. */
const ADDRESS = /^[\w-]+(\/[\w-]+)*$/;

export interface Datagram {
  address: string;
  from: string;
  to: string;
  counter: number;
  body: Uint8Array;
}

export interface Unreadable {
  fault: 'malformed' | 'version' | 'signature';
  /** Who claims to have sent it. */
  address?: string;
}

function signatureOf(key: KeyObject, bytes: Buffer): Buffer {
  // A buffer made from a string comes from Node's pool, whereas a digest as a buffer is a new allocation.
  const digest = createHmac('sha256', key).update(bytes.subarray(SIGNED_FROM)).digest('binary');
  return Buffer.from(digest.slice(0, SIGNED_FROM - 1), 'binary');
}

export function writeDatagram(key: KeyObject, datagram: Datagram, compress: boolean): Buffer {
  const { address, from, to, counter, body } = datagram;
  const options = { level: body.length <= SMALL_BYTES ? 9 : 3, dictionary: DICTIONARY };
  const deflated = compress && body.length >= WORTH_DEFLATING ? deflateRawSync(body, options) : body;
  const content = deflated.length < body.length ? deflated : body;
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + address.length + content.length);
  bytes[0] = WIRE_FORMAT;
  bytes[SIGNED_FROM] = content === body ? 0 : 1;
  bytes.write(from + to, 18, 'latin1');
  bytes.writeUIntLE(counter, 34, 6);
  bytes[40] = address.length;
  bytes.write(address, HEADER_BYTES, 'latin1');
  bytes.set(content, HEADER_BYTES + address.length);
  bytes.set(signatureOf(key, bytes), 1);
  return bytes;
}

export function readDatagram(key: KeyObject, received: Uint8Array): Datagram | Unreadable {
  const bytes = Buffer.from(received.buffer, received.byteOffset, received.length);
  if (bytes.length < HEADER_BYTES) return { fault: 'malformed' };
  const bodyAt = HEADER_BYTES + bytes[40]!;
  const address = bytes.toString('latin1', HEADER_BYTES, bodyAt);
  if (bytes[0] !== WIRE_FORMAT || !timingSafeEqual(signatureOf(key, bytes), bytes.subarray(1, SIGNED_FROM))) {
    if (!ADDRESS.test(address)) return { fault: 'malformed' };
    return { fault: bytes[0] === WIRE_FORMAT ? 'signature' : 'version', address };
  }
  const content = bytes.subarray(bodyAt);
  return {
    address,
    from: bytes.toString('latin1', 18, 26),
    to: bytes.toString('latin1', 26, 34),
    counter: bytes.readUIntLE(34, 6),
    body: bytes[SIGNED_FROM] ? inflateRawSync(content, { dictionary: DICTIONARY }) : content,
  };
}

/** Accepts each of a sender's counters once. Counters may be reordered by up to 31 places. */
export class ReplayWindow {
  private highest = 0;
  private seen = 1;

  admit(counter: number): boolean {
    const behind = this.highest - counter;
    if (behind < 0) {
      this.seen = behind > -32 ? (this.seen << -behind) | 1 : 1;
      this.highest = counter;
      return true;
    }
    if (behind >= 32 || this.seen & (1 << behind)) return false;
    this.seen |= 1 << behind;
    return true;
  }
}
