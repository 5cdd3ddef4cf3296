// One file of a log, format 1. It is named after its first position, and is a series of batches:
//   crc32 of the rest (4) | version (1) | body length (4) | first position (6) | count (4) | session (8) | msgpack body
import { crc32 } from 'node:zlib';
import { decode, encodeOnLoan } from '../platform/codec.js';
import { FreshetError } from '../platform/errors.js';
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

/** A batch whose checksum is right. */
export interface StoredBatch extends BatchHeader {
  session: string;
  body: Buffer;
}

export const decodeBatch = <R>({ first, session, body }: StoredBatch): Batch<R> => {
  return { first, session, records: decode<R[]>(body) };
};

/** The segments among a folder's files, oldest first. */
export const segmentsAmong = (names: readonly string[]): { name: string; first: number }[] =>
  names
    .filter((name) => NAME.test(name))
    .sort()
    .map((name) => ({ name, first: parseInt(name, 10) }));

/** Not verified. `bytes` start at `offset` of the file. */
function parseHeader(bytes: Buffer, offset: number): BatchHeader | undefined {
  if (bytes.length < HEADER_BYTES) return undefined;
  const first = bytes.readUIntLE(9, 6);
  const nextOffset = offset + HEADER_BYTES + bytes.readUInt32LE(5);
  return { offset, nextOffset, first, end: first + bytes.readUInt32LE(15) };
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
    return segmentsAmong(folder.list()).map(({ name, first }) =>
      Object.assign(new Segment(folder, first), { bytes: folder.size(name) }),
    );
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

  /** The intact batches of the file, or those that follow `after`. It steps over damage. */
  *batches(after?: BatchHeader): Generator<StoredBatch> {
    let [offset, position] = [after?.nextOffset ?? 0, after?.end ?? this.first];
    while (offset < this.bytes) {
      const batch = this.batchAt(offset) ?? this.resynchronise(offset, position);
      if (!batch) return;
      yield batch;
      [offset, position] = [batch.nextOffset, batch.end];
    }
  }

  /** Where the damaged batches from `offset` on ended, as far as their headers can be believed. */
  claimedEnd(offset: number, position: number): number {
    for (
      let header = this.headerAt(offset);
      header?.first === position;
      header = this.headerAt(header.nextOffset)
    ) {
      // A record takes a byte at least.
      if (header.end - position > header.nextOffset - header.offset) break;
      position = header.end;
    }
    return position;
  }

  /** Writes the file over itself, so that the next sync takes all of it to the disk. */
  rewrite(): void {
    this.folder.write(this.name, 0, this.folder.read(this.name, 0, this.bytes));
  }

  private headerAt(offset: number): BatchHeader | undefined {
    return parseHeader(this.folder.read(this.name, offset, HEADER_BYTES), offset);
  }

  private batchAt(offset: number): StoredBatch | undefined {
    const header = this.headerAt(offset);
    if (!header || header.nextOffset > this.bytes) return undefined;
    const bytes = this.folder.read(this.name, offset, header.nextOffset - offset);
    if (bytes.readUInt32LE() !== crc32(bytes.subarray(4))) return undefined;
    if (bytes[4] !== FORMAT)
      throw new FreshetError(`${this.folder.path} has log format ${bytes[4]}, which needs a newer Freshet`);
    return {
      ...header,
      session: bytes.toString('latin1', 19, HEADER_BYTES),
      body: bytes.subarray(HEADER_BYTES),
    };
  }

  /** Finds the next batch after a damaged one, which started at `offset` and `position`. */
  private resynchronise(offset: number, position: number): StoredBatch | undefined {
    const rest = this.folder.read(this.name, offset, this.bytes - offset);
    const damaged = parseHeader(rest, offset);
    const next = damaged && damaged.nextOffset < this.bytes ? this.batchAt(damaged.nextOffset) : undefined;
    if (next && next.first === damaged?.end) return next;

    for (let skipped = HEADER_BYTES; skipped + HEADER_BYTES <= rest.length; skipped++) {
      if (rest[skipped + 4] !== FORMAT) continue;
      const { first, end, nextOffset } = parseHeader(rest.subarray(skipped), offset + skipped)!;
      if (first <= position || first > position + skipped || nextOffset > this.bytes) continue;
      // A record may hold the image of a batch, but the log's next batch does not follow such an image.
      if (nextOffset < this.bytes && this.headerAt(nextOffset)?.first !== end) continue;
      const batch = this.batchAt(offset + skipped);
      if (batch) return batch;
    }
    return undefined;
  }
}
