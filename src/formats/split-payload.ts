// A payload too large for a broker travels as parts, on one topic. Each part is, with numbers big-endian:
//
//   0  magic: 89 46 52 50 41 52 54 (\x89FRPART)       24  this part's index, from 0 (4 bytes)
//   7  the format's version, 1                        28  the number of parts (4 bytes)
//   8  the first 16 bytes of the whole's SHA-256      32  the length of this part's data (4 bytes), then the data
import { createHash } from 'node:crypto';
import { Rejection } from '../platform/errors.js';

const MAGIC = Buffer.from('\x89FRPART', 'latin1');
const VERSION = 1;
const HEADER_BYTES = 36;
const MAX_PARTS = 65_536;
/** The most unfinished payloads that a joiner keeps at once. */
const MAX_UNFINISHED = 256;

/** Leaves room for a topic under Mosquitto's default cap of 2,000,000 bytes. */
export const DEFAULT_PART_BYTES = 1_900_000;

interface Part {
  digest: string;
  index: number;
  count: number;
  data: Buffer;
}

/** The parts of a payload that will never be whole. */
interface Abandoned {
  topic: string;
  /** The parts that arrived, concatenated. */
  parts: Buffer;
  reason: string;
}

const digestOf = (whole: Uint8Array): Buffer => createHash('sha256').update(whole).digest().subarray(0, 16);
const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

export function isPart(payload: Uint8Array): boolean {
  return payload[0] === MAGIC[0] && MAGIC.equals(payload.subarray(0, MAGIC.length));
}

/** A payload that fits in `partBytes` is left as it is. */
export function splitPayload(whole: Uint8Array, partBytes = DEFAULT_PART_BYTES): Uint8Array[] {
  if (whole.length <= partBytes) return [whole];
  const room = partBytes - HEADER_BYTES;
  const count = Math.ceil(whole.length / room);
  if (count > MAX_PARTS)
    throw new Rejection(`a payload of ${whole.length} bytes needs over ${MAX_PARTS} parts`);
  const start = Buffer.concat([MAGIC, Buffer.of(VERSION), digestOf(whole)]);
  return Array.from({ length: count }, (_, index) => {
    const data = whole.subarray(index * room, (index + 1) * room);
    const numbers = Buffer.alloc(12);
    [index, count, data.length].forEach((number, i) => numbers.writeUInt32BE(number, 4 * i));
    return Buffer.concat([start, numbers, data]);
  });
}

/** Reads the part at the start of `bytes`. */
export function readPart(given: Uint8Array): Part {
  const bytes = asBuffer(given);
  if (!isPart(bytes) || bytes.length < HEADER_BYTES) throw new Rejection('a part of a payload is damaged');
  if (bytes[7] !== VERSION) throw new Rejection(`a part of a payload has the unknown version ${bytes[7]}`);
  const index = bytes.readUInt32BE(24);
  const count = bytes.readUInt32BE(28);
  const end = HEADER_BYTES + bytes.readUInt32BE(32);
  if (index >= count || count > MAX_PARTS || end > bytes.length) {
    throw new Rejection('a part of a payload is damaged');
  }
  return { digest: bytes.toString('hex', 8, 24), index, count, data: bytes.subarray(HEADER_BYTES, end) };
}

function assemble(pieces: Map<number, Buffer>, { digest }: Part): Buffer {
  const whole = Buffer.concat([...pieces].sort(([a], [b]) => a - b).map(([, data]) => data));
  if (digestOf(whole).toString('hex') !== digest)
    throw new Rejection('the parts do not match their checksum');
  return whole;
}

/**
 * Joins the parts of one payload: a list, or the parts end to end as `mosquitto_sub` saves them. They may come
 * in any order, and be repeated. Bytes that are not a part are given back as they are.
 */
export function joinParts(parts: Uint8Array | readonly Uint8Array[]): Uint8Array {
  let rest = parts instanceof Uint8Array ? asBuffer(parts) : Buffer.concat(parts);
  if (!isPart(rest)) return rest;
  const first = readPart(rest);
  const pieces = new Map<number, Buffer>();
  while (rest.length > 0) {
    const { digest, index, data } = readPart(rest);
    if (digest !== first.digest) throw new Rejection('the parts are of more than one payload');
    pieces.set(index, data);
    rest = rest.subarray(HEADER_BYTES + data.length);
    if (rest[0] === 0x0a) rest = rest.subarray(1);
  }
  if (pieces.size < first.count) throw new Rejection(`only ${pieces.size} of ${first.count} parts are here`);
  return assemble(pieces, first);
}

/** A key that all the parts of one payload share. */
export const payloadKeyOf = (topic: string, part: Uint8Array): string =>
  asBuffer(part).toString('hex', 8, 24) + topic;

/** Joins parts as they arrive from many senders, in bounded memory. */
export class PartJoiner {
  /** Keyed by `payloadKeyOf`, oldest first. The parts are keyed by their index. */
  private readonly unfinished = new Map<string, { topic: string; parts: Map<number, Buffer> }>();
  private heldBytes = 0;

  constructor(
    private readonly maxHeldBytes: number,
    private readonly onAbandoned: (abandoned: Abandoned) => void,
  ) {}

  /** Returns the whole payload if this part completes it. Throws `Rejection` if the part is damaged. */
  add(topic: string, payload: Uint8Array): Uint8Array | undefined {
    const { index, count, data } = readPart(payload);
    const key = payloadKeyOf(topic, payload);
    if (!this.unfinished.has(key)) this.unfinished.set(key, { topic, parts: new Map() });
    const { parts } = this.unfinished.get(key)!;
    if (parts.has(index)) return undefined;
    // A copy, since the part may be a view that keeps a much larger buffer alive.
    parts.set(index, Buffer.from(payload.subarray(0, HEADER_BYTES + data.length)));
    this.heldBytes += HEADER_BYTES + data.length;

    if (parts.size === count) return this.join(key);
    for (const oldest of this.unfinished.keys()) {
      if (this.heldBytes <= this.maxHeldBytes && this.unfinished.size <= MAX_UNFINISHED) break;
      this.onAbandoned({
        ...this.take(oldest),
        reason: 'there was no room to wait for the rest of its parts',
      });
    }
    return undefined;
  }

  private join(key: string): Uint8Array | undefined {
    const taken = this.take(key);
    try {
      return joinParts(taken.parts);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      this.onAbandoned({ ...taken, reason: error.message });
      return undefined;
    }
  }

  private take(key: string): Omit<Abandoned, 'reason'> {
    const { topic, parts } = this.unfinished.get(key)!;
    const all = Buffer.concat([...parts.values()]);
    this.unfinished.delete(key);
    this.heldBytes -= all.length;
    return { topic, parts: all };
  }
}
