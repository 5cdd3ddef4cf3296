// One file of a log, format 1. It is named after its first position, and is a series of batches:
//   crc32 of the rest (4) | version (1) | body length (4) | first position (6) | count (4) | session (8) | msgpack body
import { crc32 } from 'node:zlib';
import { decode, encodeOnLoan } from '../../platform/codec.js';
import { FreshetError } from '../../platform/errors.js';
import type { Folder } from './folder.js';

const FORMAT = 1;
const HEADER_BYTES = 27;
const NAME = /^(\d{16})\.log$/;

/** Records that were written together. */
export interface Batch<R> {
  first: number;
  /** The opening of the log that wrote them: 8 characters. */
  session: string;
  records: R[];
}

export interface BatchHeader {
  offset: number;
  /** Where the next batch starts. */
  nextOffset: number;
  first: number;
  /** The position after its last record. */
  end: number;
}

export class Segment {
  readonly name: string;
  bytes = 0;

  constructor(
    private readonly folder: Folder,
    readonly first: number,
  ) {
    this.name = `${String(first).padStart(16, '0')}.log`;
  }

  static findAll(folder: Folder): Segment[] {
    return folder
      .list()
      .filter((name) => NAME.test(name))
      .sort()
      .map((name) => Object.assign(new Segment(folder, parseInt(name, 10)), { bytes: folder.size(name) }));
  }

  /** Writes all of the batch, or throws and leaves none of it. */
  append({ first, session, records }: Batch<unknown>): BatchHeader {
    const body = encodeOnLoan(records);
    const bytes = Buffer.allocUnsafe(HEADER_BYTES + body.length);
    bytes.writeUInt8(FORMAT, 4);
    bytes.writeUInt32LE(body.length, 5);
    bytes.writeUIntLE(first, 9, 6);
    bytes.writeUInt32LE(records.length, 15);
    bytes.write(session, 19, 8, 'latin1');
    bytes.set(body, HEADER_BYTES);
    bytes.writeUInt32LE(crc32(bytes.subarray(4)));

    const offset = this.bytes;
    this.folder.claim?.(bytes.length);
    try {
      this.folder.write(this.name, offset, bytes);
    } catch (error) {
      this.truncate(offset);
      throw error;
    }
    this.bytes += bytes.length;
    return { offset, nextOffset: this.bytes, first, end: first + records.length };
  }

  truncate(length: number): void {
    this.folder.truncate(this.name, length);
    this.bytes = length;
  }

  /** The headers from `offset` on, up to the first that does not fit in the file. They are not yet verified. */
  *headers(offset = 0): Generator<BatchHeader> {
    while (offset + HEADER_BYTES <= this.bytes) {
      const header = this.folder.read(this.name, offset, HEADER_BYTES);
      if (header.length < HEADER_BYTES) return;
      const nextOffset = offset + HEADER_BYTES + header.readUInt32LE(5);
      if (nextOffset > this.bytes) return;
      const first = header.readUIntLE(9, 6);
      yield { offset, nextOffset, first, end: first + header.readUInt32LE(15) };
      offset = nextOffset;
    }
  }

  isIntact(header: BatchHeader): boolean {
    return this.verifiedBytes(header) !== undefined;
  }

  /** Gives `undefined` for a damaged batch. */
  read<R>(header: BatchHeader): Batch<R> | undefined {
    const bytes = this.verifiedBytes(header);
    if (!bytes) return undefined;
    const records = decode<R[]>(bytes.subarray(HEADER_BYTES));
    return { first: header.first, session: bytes.toString('latin1', 19, HEADER_BYTES), records };
  }

  private verifiedBytes({ offset, nextOffset }: BatchHeader): Buffer | undefined {
    const bytes = this.folder.read(this.name, offset, nextOffset - offset);
    if (bytes.readUInt32LE() !== crc32(bytes.subarray(4))) return undefined;
    if (bytes[4] === FORMAT) return bytes;
    throw new FreshetError(`${this.folder.path} has log format ${bytes[4]}, which needs a newer Freshet`);
  }
}
