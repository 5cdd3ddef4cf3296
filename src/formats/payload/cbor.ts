// SenML in CBOR (RFC 8428, section 6; RFC 8949). cborg decodes each item. Its `decode` is not used to join them,
// since that has no limit on nesting and refuses strings that come in pieces.
import type { Token, Tokenizer } from 'cborg';
import { messageOf, Rejection } from '../../platform/errors.js';
import { checkDepth, checkSize } from '../limits.js';
import { cborg } from '../on-demand.js';
import { setOwn, type JsonObject } from '../values.js';

/** The labels that CBOR numbers from -6 to 8. */
export const LABELS = ['bs', 'bv', 'bu', 'bt', 'bn', 'bver', 'n', 'u', 'v', 'vs', 'vb', 's', 't', 'ut', 'vd'];
const FIRST_LABEL = -6;
const Head = { bytesInPieces: 0x5f, textInPieces: 0x7f, array: 0x80, break: 0xff };
const DECIMAL_FRACTION_TAG = 4;
const OPTIONS = { allowBigInt: true, coerceUndefinedToNull: true, rejectInvalidUtf8: true };

/** Whether it opens an array, perhaps after the tag that announces CBOR. No UTF-8 text starts so. */
export function isCbor(bytes: Uint8Array): boolean {
  return (
    ((bytes[0] ?? 0) & 0xe0) === Head.array || (bytes[0] === 0xd9 && bytes[1] === 0xd9 && bytes[2] === 0xf7)
  );
}

/** Gives the pack as JSON would hold it: labels by name, and byte strings in base64url. */
export function decodeCborPack(bytes: Uint8Array): unknown[] {
  checkSize(bytes);
  const reader = new PackReader(bytes);
  try {
    const pack = reader.item(0);
    if (!reader.tokens.done()) throw new Error('there are bytes after its end');
    if (!Array.isArray(pack)) throw new Error('a SenML pack is an array');
    return pack;
  } catch (error) {
    if (error instanceof Rejection) throw error;
    throw new Rejection(`malformed CBOR: ${messageOf(error).replace('CBOR decode error: ', '')}`);
  }
}

class PackReader {
  tokens: Tokenizer;

  constructor(bytes: Uint8Array) {
    this.tokens = new (cborg().Tokenizer)(bytes, OPTIONS);
  }

  item(depth: number): unknown {
    checkDepth(depth);
    const { Type } = cborg();
    const { type, value } = this.token();
    if (type === Type.array) {
      const items = [];
      while (this.hasMore(items.length, value as number)) items.push(this.item(depth + 1));
      return items;
    }
    if (type === Type.map) {
      const map: JsonObject = {};
      for (let i = 0; this.hasMore(i, value as number); i++)
        setOwn(map, labelOf(this.item(depth + 1)), this.item(depth + 1));
      return map;
    }
    if (type === Type.tag) return tagged(value as number, this.item(depth + 1));
    if (type === Type.break) throw new Error('an item is missing');
    if (type === Type.bytes) return Buffer.from(value as Uint8Array).toString('base64url');
    return typeof value === 'bigint' ? Number(value) : value;
  }

  private token(): { type: Token['type']; value: unknown } {
    const head = this.tokens.data[this.tokens.pos()];
    if (head !== Head.bytesInPieces && head !== Head.textInPieces) return this.tokens.next();
    const { Tokenizer, Type } = cborg();
    const type = head === Head.textInPieces ? Type.string : Type.bytes;
    const pieces = [];
    this.tokens = new Tokenizer(this.tokens.data.subarray(this.tokens.pos() + 1), OPTIONS);
    while (this.hasMore(0, Infinity)) pieces.push(this.tokens.next());
    if (pieces.some((piece) => piece.type !== type)) throw new Error('a string has a piece of another type');
    const values = pieces.map(({ value }): unknown => value);
    return { type, value: type === Type.string ? values.join('') : Buffer.concat(values as Uint8Array[]) };
  }

  /** Passes over the break that ends an indefinite length. */
  private hasMore(count: number, length: number): boolean {
    if (length !== Infinity || this.tokens.data[this.tokens.pos()] !== Head.break) return count < length;
    this.tokens.next();
    return false;
  }
}

function labelOf(key: unknown): string {
  if (typeof key === 'number') return LABELS[key - FIRST_LABEL] ?? `${key}`;
  if (typeof key === 'string') return key;
  throw new Error('a label is not a number or text');
}

function tagged(tag: number, content: unknown): unknown {
  if (tag !== DECIMAL_FRACTION_TAG) return content;
  if (!Array.isArray(content) || content.length !== 2 || !content.every(Number.isInteger)) {
    throw new Error('a decimal fraction is two integers');
  }
  return Number(`${content[1]}e${content[0]}`);
}
