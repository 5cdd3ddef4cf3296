// A segment is one file of a log. It is named after its first position, and holds a series of batches, format 1:
//   crc32 of the rest (4) | version (1) | body length (4) | first position (6) | count (4) | session (8) | msgpack body
import { crc32 } from 'node:zlib';
import { decode, encodeTransient } from '../platform/codec.js';
import { FreshetError } from '../platform/errors.js';
import type { Folder } from './folder.js';

const FORMAT = 1;
const HEADER_BYTES = 27;
const NAME = /^(\d{16})\.log$/;

/** Records that were written together. */
export interface Batch<R> {
  first: number;
  /** The id of the opening of the log that wrote the batch: 8 characters. */
  session: string;
  records: R[];
}

/** Where a batch lies. `first` and `end` are positions in the log, and `end` is exclusive. */
export interface BatchHeader {
  startByte: number;
  /** Where the next batch starts in the file. */
  endByte: number;
  first: number;
  end: number;
}

/** A batch whose checksum is right. */
interface StoredBatch extends BatchHeader {
  session: string;
  body: Buffer;
}

export const decodeBatch = <R>({ first, session, body }: StoredBatch): Batch<R> => {
  return { first, session, records: decode<R[]>(body) };
};

export const segmentNameOf = (first: number): string => `${String(first).padStart(16, '0')}.log`;

/** The segments among a folder's files, oldest first. */
export const segmentsAmong = (names: readonly string[]): { name: string; first: number }[] =>
  names
    .filter((name) => NAME.test(name))
    .sort()
    .map((name) => ({ name, first: parseInt(name, 10) }));

/** Does not verify the checksum. `bytes` were read from `startByte` of the file. */
function parseHeader(bytes: Buffer, startByte: number): BatchHeader | undefined {
  if (bytes.length < HEADER_BYTES) return undefined;
  const first = bytes.readUIntLE(9, 6);
  const endByte = startByte + HEADER_BYTES + bytes.readUInt32LE(5);
  return { startByte, endByte, first, end: first + bytes.readUInt32LE(15) };
}

export class Segment {
  readonly name: string;
  bytes = 0;

  constructor(
    private readonly folder: Folder,
    readonly first: number,
  ) {
    this.name = segmentNameOf(first);
  }

  static findAll(folder: Folder): Segment[] {
    return segmentsAmong(folder.list()).map(({ name, first }) =>
      Object.assign(new Segment(folder, first), { bytes: folder.size(name) }),
    );
  }

  /** Writes all of the batch, or throws and leaves none of it. */
  append({ first, session, records }: Batch<unknown>): BatchHeader {
    const body = encodeTransient(records);
    const bytes = Buffer.allocUnsafe(HEADER_BYTES + body.length);
    bytes.writeUInt8(FORMAT, 4);
    bytes.writeUInt32LE(body.length, 5);
    bytes.writeUIntLE(first, 9, 6);
    bytes.writeUInt32LE(records.length, 15);
    bytes.write(session, 19, 8, 'latin1');
    bytes.set(body, HEADER_BYTES);
    bytes.writeUInt32LE(crc32(bytes.subarray(4)));

    const startByte = this.bytes;
    this.folder.claim?.(bytes.length);
    try {
      this.folder.write(this.name, startByte, bytes);
    } catch (error) {
      this.truncate(startByte);
      throw error;
    }
    this.bytes += bytes.length;
    return { startByte, endByte: this.bytes, first, end: first + records.length };
  }

  truncate(length: number): void {
    this.folder.truncate(this.name, length);
    this.bytes = length;
  }

  /** The file's intact batches, or those that follow `after`. Damaged batches are skipped. */
  *batches(after?: BatchHeader): Generator<StoredBatch> {
    let [startByte, position] = [after?.endByte ?? 0, after?.end ?? this.first];
    while (startByte < this.bytes) {
      const batch = this.batchAt(startByte) ?? this.batchAfterDamage(startByte, position);
      if (!batch) return;
      yield batch;
      [startByte, position] = [batch.endByte, batch.end];
    }
  }

  /** The position at which the damaged batches from `startByte` on end, as far as their headers are plausible. */
  claimedEnd(startByte: number, position: number): number {
    for (
      let header = this.headerAt(startByte);
      header?.first === position;
      header = this.headerAt(header.endByte)
    ) {
      // A record takes at least one byte, so a larger count is damage.
      if (header.end - position > header.endByte - header.startByte) break;
      position = header.end;
    }
    return position;
  }

  /** Writes the file over itself, which marks its pages dirty so that the next sync writes them all. */
  rewrite(): void {
    this.folder.write(this.name, 0, this.folder.read(this.name, 0, this.bytes));
  }

  private headerAt(startByte: number): BatchHeader | undefined {
    return parseHeader(this.folder.read(this.name, startByte, HEADER_BYTES), startByte);
  }

  private batchAt(startByte: number): StoredBatch | undefined {
    const header = this.headerAt(startByte);
    if (!header || header.endByte > this.bytes) return undefined;
    const bytes = this.folder.read(this.name, startByte, header.endByte - startByte);
    if (bytes.readUInt32LE() !== crc32(bytes.subarray(4))) return undefined;
    if (bytes[4] !== FORMAT)
      throw new FreshetError(`${this.folder.path} has log format ${bytes[4]}, which needs a newer Freshet`);
    return {
      ...header,
      session: bytes.toString('latin1', 19, HEADER_BYTES),
      body: bytes.subarray(HEADER_BYTES),
    };
  }

  /** Finds the first intact batch after the damaged batch at `startByte`, which began at `position`. */
  private batchAfterDamage(startByte: number, position: number): StoredBatch | undefined {
    const rest = this.folder.read(this.name, startByte, this.bytes - startByte);
    const damaged = parseHeader(rest, startByte);
    const next = damaged && damaged.endByte < this.bytes ? this.batchAt(damaged.endByte) : undefined;
    if (next && next.first === damaged?.end) return next;

    for (let skipped = HEADER_BYTES; skipped + HEADER_BYTES <= rest.length; skipped++) {
      if (rest[skipped + 4] !== FORMAT) continue;
      const { first, end, endByte } = parseHeader(rest.subarray(skipped), startByte + skipped)!;
      if (first <= position || first > position + skipped || endByte > this.bytes) continue;
      // A payload may itself contain a valid batch. Only a real batch is followed by the log's next batch.
      if (endByte < this.bytes && this.headerAt(endByte)?.first !== end) continue;
      const batch = this.batchAt(startByte + skipped);
      if (batch) return batch;
    }
    return undefined;
  }
}
