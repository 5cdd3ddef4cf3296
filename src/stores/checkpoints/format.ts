// The envelope of every file in a checkpoint store except SSTables, and the contents of a checkpoint file.
//
//   "FRCP" | version (1 byte) | CRC-32 of the body (4 bytes, little-endian) | msgpack body
//
// The CRC is seeded with the version minus one, so that a damaged version is not mistaken for a newer format.
// The field names of the interfaces below are stored, and must not change.
import { crc32 } from 'node:zlib';
import { decode, encodeTransient } from '../../platform/codec.js';
import { FreshetError } from '../../platform/errors.js';
import type { Offset, QuerySpec, SpilledState, StateChunk } from '../../api/snapshot.js';
import type { LetterIndex } from './letters.js';

const MAGIC = 'FRCP';
/** Version 2 adds SSTables, named state, dead letters and a group for unkeyed state. Other files are at version 1. */
export const CHECKPOINT_FORMAT = 2;
const HEADER_BYTES = 9;

/** The state of one operator, at one version of its shape. */
export interface StateRecord {
  unit: string;
  operator: string;
  version: number;
  /** The durable RxJS operators that use this state. They may be added to state that had none, but not changed. */
  pipe?: string;
  implementations: string[];
  /** The files that hold the chunks, oldest first. `groups` has a bit for each key group that still needs the file. */
  files: { name: string; groups: bigint }[];
  spilled?: SpilledState[];
  query?: QuerySpec;
}

/** Everything that the store knows, for all regions and for steps that no longer run. */
export interface Manifest {
  checkpoint: number;
  states: Map<string, StateRecord>;
  /** By source or buffer. */
  read: Map<string, Offset>;
  written: Map<string, Offset>;
  /** Absent until there has been a dead letter. */
  letters?: LetterIndex;
}

export interface CheckpointFile {
  manifest: Manifest;
  /** What this checkpoint adds, by the keys of `manifest.states`. */
  chunks: Map<string, StateChunk[]>;
}

export class CorruptFile extends FreshetError {}

const checksumOf = (body: Uint8Array, version: number): number => crc32(body, (version - 1) & 0xff);

export function encodeFile(content: unknown, format = 1): Buffer {
  const body = encodeTransient(content);
  const header = Buffer.alloc(HEADER_BYTES, MAGIC);
  header.writeUInt8(format, 4);
  header.writeUInt32LE(checksumOf(body, format), 5);
  return Buffer.concat([header, body]);
}

export function decodeFile<T>(name: string, stored: Uint8Array | undefined): T {
  if (!stored) throw new CorruptFile(`${name} is missing`);
  const bytes = Buffer.from(stored.buffer, stored.byteOffset, stored.length);
  const body = bytes.subarray(HEADER_BYTES);
  if (
    body.length === 0 ||
    bytes.toString('latin1', 0, 4) !== MAGIC ||
    bytes.readUInt32LE(5) !== checksumOf(body, bytes[4]!)
  ) {
    throw new CorruptFile(`${name} is corrupt`);
  }
  if (bytes[4]! > CHECKPOINT_FORMAT)
    throw new FreshetError(`${name} has format ${bytes[4]}, which needs a newer Freshet`);
  return decode<T>(body);
}
