// Cuts a connection's bytes into packets. It decodes the two packets of the hot path itself, when they are whole and
// have no properties. mqtt-packet, which takes several times as long, gets all others and reports what is malformed.
import { type Packet, parser } from 'mqtt-packet';
import { PUBACK, PUBLISH, type Version } from './packets.js';

const MAX_LENGTH_BYTES = 4;

/** Returns a function that takes a connection's bytes in order. Payloads are slices of those bytes. */
export function packetReader(
  version: Version,
  onPacket: (packet: Packet) => void,
  onError: (error: Error) => void,
): (chunk: Buffer) => void {
  const general = parser({ protocolVersion: version }).on('packet', onPacket).on('error', onError);
  /** The bytes that `general` still needs of its packet. */
  let owed = 0;
  /** The start of a header whose length field has not all arrived. */
  let held: Buffer | undefined;

  return (chunk) => {
    const bytes = held ? Buffer.concat([held, chunk]) : chunk;
    held = undefined;
    for (let at = 0; at < bytes.length;) {
      if (owed > 0) {
        const part = bytes.subarray(at, at + owed);
        owed -= part.length;
        at += part.length;
        general.parse(part);
        continue;
      }
      let body = at + 1;
      let length = 0;
      for (let i = 0; i < MAX_LENGTH_BYTES; i++) {
        if (body === bytes.length) return void (held = bytes.subarray(at));
        length |= (bytes[body]! & 0x7f) << (7 * i);
        if (bytes[body++]! < 0x80) break;
      }
      const end = body + length;
      const isWhole = end <= bytes.length && bytes[body - 1]! < 0x80;
      const packet = isWhole && decodePlain(bytes, bytes[at]!, body, end, version);
      if (packet) {
        at = end;
        onPacket(packet);
      } else owed = end - at;
    }
  };
}

function decodePlain(
  bytes: Buffer,
  header: number,
  body: number,
  end: number,
  version: Version,
): Packet | undefined {
  if (end - body < 2) return undefined;
  if (header === PUBACK && end - body === 2)
    return { cmd: 'puback', messageId: bytes.readUInt16BE(body), reasonCode: version === 5 ? 0 : undefined };
  const qos = (header >> 1) & 3;
  if ((header & 0xf0) !== PUBLISH || (qos !== 0 && qos !== 1)) return undefined;
  const topicEnd = body + 2 + bytes.readUInt16BE(body);
  const payloadAt = topicEnd + 2 * qos + (version === 5 ? 1 : 0);
  if (payloadAt > end || (version === 5 && bytes[payloadAt - 1] !== 0)) return undefined;
  return {
    cmd: 'publish',
    topic: bytes.toString('utf8', body + 2, topicEnd),
    payload: bytes.subarray(payloadAt, end),
    qos,
    dup: (header & 8) !== 0,
    retain: (header & 1) !== 0,
    messageId: qos === 1 ? bytes.readUInt16BE(topicEnd) : undefined,
  };
}
