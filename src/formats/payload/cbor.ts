// SenML in CBOR (RFC 8428, section 6; RFC 8949). It is decoded here because general decoders trust the lengths
// that a payload claims and expand its shared references, so a few bytes could cost seconds.
import { Rejection } from '../../platform/errors.js';
import { checkDepth } from '../limits.js';
import { setOwn, type JsonObject } from '../values.js';

/** The labels that CBOR numbers from -6 to 8. */
const LABELS = ['bs', 'bv', 'bu', 'bt', 'bn', 'bver', 'n', 'u', 'v', 'vs', 'vb', 's', 't', 'ut', 'vd'];
const FIRST_LABEL = -6;

const Major = { unsigned: 0, negative: 1, bytes: 2, text: 3, array: 4, map: 5, tag: 6, simple: 7 };
const INDEFINITE = 31;
const BREAK = 0xff;
const DECIMAL_FRACTION_TAG = 4;

/** Whether it opens an array, perhaps after the tag that announces CBOR. No UTF-8 text starts so. */
export function isCbor(bytes: Uint8Array): boolean {
  return (
    (bytes[0] ?? 0) >> 5 === Major.array || (bytes[0] === 0xd9 && bytes[1] === 0xd9 && bytes[2] === 0xf7)
  );
}

/** Gives the pack as JSON would hold it: labels by name, and byte strings in base64url. */
export function decodeCborPack(bytes: Uint8Array): unknown[] {
  const reader = new CborReader(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
  const pack = reader.item(0);
  if (!reader.done) throw malformed('there are bytes after its end');
  if (!Array.isArray(pack)) throw malformed('a SenML pack is an array');
  return pack;
}

const malformed = (why: string): Rejection => new Rejection(`malformed CBOR: ${why}`);

class CborReader {
  private position = 0;

  constructor(private readonly bytes: Buffer) {}

  get done(): boolean {
    return this.position === this.bytes.length;
  }

  item(depth: number): unknown {
    checkDepth(depth);
    const head = this.bytes.readUInt8(this.advance(1));
    const info = head & 0x1f;
    switch (head >> 5) {
      case Major.unsigned:
        return this.argument(info);
      case Major.negative:
        return -1 - this.argument(info);
      case Major.bytes:
        return this.string(head).toString('base64url');
      case Major.text:
        return this.string(head).toString();
      case Major.array:
        return this.items(info, () => this.item(depth + 1));
      case Major.map:
        return this.map(info, depth + 1);
      case Major.tag:
        return tagged(this.argument(info), this.item(depth + 1));
      default:
        return this.simple(info);
    }
  }

  private map(info: number, depth: number): JsonObject {
    const map: JsonObject = {};
    this.items(info, () => {
      const key = this.item(depth);
      if (typeof key !== 'number' && typeof key !== 'string')
        throw malformed('a label is not a number or text');
      setOwn(map, typeof key === 'number' ? (LABELS[key - FIRST_LABEL] ?? `${key}`) : key, this.item(depth));
    });
    return map;
  }

  private items<T>(info: number, read: () => T): T[] {
    const items: T[] = [];
    if (info === INDEFINITE) {
      while (this.bytes[this.position] !== BREAK) items.push(read());
      this.advance(1);
    } else {
      for (let left = this.argument(info); left > 0; left--) items.push(read());
    }
    return items;
  }

  private string(head: number): Buffer {
    const piece = (pieceHead: number): Buffer => {
      if (pieceHead >> 5 !== head >> 5) throw malformed('a string has a piece of another type');
      return this.bytes.subarray(this.advance(this.argument(pieceHead & 0x1f)), this.position);
    };
    if ((head & 0x1f) !== INDEFINITE) return piece(head);
    return Buffer.concat(this.items(INDEFINITE, () => piece(this.bytes.readUInt8(this.advance(1)))));
  }

  private simple(info: number): number | boolean | null {
    if (info === 20 || info === 21) return info === 21;
    if (info === 22 || info === 23) return null;
    if (info === 25) return fromHalfFloat(this.bytes.readUInt16BE(this.advance(2)));
    if (info === 26) return this.bytes.readFloatBE(this.advance(4));
    if (info === 27) return this.bytes.readDoubleBE(this.advance(8));
    throw malformed(`unknown simple value at byte ${this.position}`);
  }

  private argument(info: number): number {
    if (info < 24) return info;
    if (info === 27) return Number(this.bytes.readBigUInt64BE(this.advance(8)));
    if (info > 27) throw malformed(`invalid length at byte ${this.position}`);
    const size = 2 ** (info - 24);
    return this.bytes.readUIntBE(this.advance(size), size);
  }

  /** Returns where the bytes passed over begin. */
  private advance(length: number): number {
    if (length > this.bytes.length - this.position) throw malformed('it is cut short');
    this.position += length;
    return this.position - length;
  }
}

function tagged(tag: number, content: unknown): unknown {
  if (tag !== DECIMAL_FRACTION_TAG) return content;
  if (!Array.isArray(content) || content.length !== 2 || !content.every(Number.isInteger)) {
    throw malformed('a decimal fraction is two integers');
  }
  return Number(`${content[1]}e${content[0]}`);
}

function fromHalfFloat(bits: number): number {
  const sign = bits >> 15 ? -1 : 1;
  const exponent = (bits >> 10) & 0x1f;
  const fraction = (bits & 0x3ff) / 1024;
  if (exponent === 0x1f) return fraction ? NaN : sign * Infinity;
  return sign * (exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15));
}
