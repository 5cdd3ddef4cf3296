// Encodes the two packets of the hot path. mqtt-packet, which encodes all other packets, builds a
// packet from several buffers, and cannot encode a batch of acknowledgements.

export const PUBLISH = 0x30;
export const PUBACK = 0x40;

/** The most that MQTT's length field can say. */
export const MAX_PACKET_BYTES = 268_435_455;

/** 4 is MQTT 3.1.1. */
export type Version = 4 | 5;

export interface Publication {
  topic: string;
  payload: Uint8Array | string;
  retain?: boolean;
}

/** An upper bound on the encoded size. */
export function sizeOf({ topic, payload }: Publication): number {
  return 10 + Buffer.byteLength(topic) + Buffer.byteLength(payload);
}

/** A `packetId` of 0 means QoS 0; any other, QoS 1. */
export function encodePublish(message: Publication, packetId: number, version: Version, dup = false): Buffer {
  const { topic, payload } = message;
  const topicBytes = Buffer.byteLength(topic);
  const length = 2 + topicBytes + (packetId ? 2 : 0) + (version === 5 ? 1 : 0) + Buffer.byteLength(payload);
  const lengthBytes = length < 2 ** 7 ? 1 : length < 2 ** 14 ? 2 : length < 2 ** 21 ? 3 : 4;
  const packet = Buffer.allocUnsafe(1 + lengthBytes + length);

  packet[0] = PUBLISH | (dup ? 8 : 0) | (packetId ? 2 : 0) | (message.retain ? 1 : 0);
  for (let i = 0; i < lengthBytes; i++) {
    packet[1 + i] = ((length >>> (7 * i)) & 0x7f) | (i + 1 < lengthBytes ? 0x80 : 0);
  }
  let at = packet.writeUInt16BE(topicBytes, 1 + lengthBytes);
  at += packet.write(topic, at);
  if (packetId) at = packet.writeUInt16BE(packetId, at);
  if (version === 5) packet[at++] = 0; // No properties.
  if (typeof payload === 'string') packet.write(payload, at);
  else packet.set(payload, at);
  return packet;
}

/** The short form, which means success in both versions of MQTT. */
export function encodePubacks(packetIds: readonly number[]): Buffer {
  const packets = Buffer.allocUnsafe(4 * packetIds.length);
  packetIds.forEach((id, i) => packets.writeUInt32BE((PUBACK << 24) | (2 << 16) | id, 4 * i));
  return packets;
}

/** Joins packets for one write to a socket. */
export function joined(packets: readonly Buffer[]): Buffer {
  return packets.length === 1 ? packets[0]! : Buffer.concat(packets);
}

/** The first id after `last` that is not in use. */
export function nextPacketId(last: number, inUse: { has(id: number): boolean }): number {
  let id = last;
  do id = packetIdAfter(id);
  while (inUse.has(id));
  return id;
}

/** Packet ids run from 1 to 65,535, and then start again. */
export const packetIdAfter = (id: number): number => (id % 0xffff) + 1;

/** Returns a function that takes a connection's bytes in order, and returns false once a packet is over `maxBytes`. */
export function packetSizeGuard(maxBytes: number): (chunk: Uint8Array) => boolean {
  /** What is left of the current packet's body, plus the first byte of the next packet. */
  let skip = 1;
  let length = 0;
  let scale = 1;
  return (chunk) => {
    let at = skip;
    while (at < chunk.length) {
      const byte = chunk[at++]!;
      length += (byte & 0x7f) * scale;
      scale *= 128;
      if (length > maxBytes) return false;
      if (byte & 0x80) continue;
      at += length + 1;
      length = 0;
      scale = 1;
    }
    skip = at - chunk.length;
    return true;
  };
}
