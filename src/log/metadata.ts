// A log's metadata file. It is overwritten in place, which is atomic because the file lies within one sector.
//   format 1: version (1) | log id (8) | released position (6)
//   format 2: the same | synced position (6) | crc32 of all before it (4)
// Later formats must also end with that checksum, so that a newer format is not mistaken for damage.
import { crc32 } from 'node:zlib';
import { FreshetError } from '../platform/errors.js';
import type { Folder } from './folder.js';

/** The name on disk is part of the stored format. */
export const METADATA_FILE = 'label';
const FORMAT = 2;
const FILE_BYTES = 25;
const FORMAT_1_BYTES = 15;
const CHECKSUM_BYTES = 4;

export interface LogMetadata {
  id: string;
  released: number;
  /** The records before this position are synced. After a power cut it may be too low, but never too high. */
  synced: number;
}

/** Format 1 has no `synced`, and no checksum, so its other fields may be wrong. */
export type StoredMetadata = Omit<LogMetadata, 'synced'> & Partial<LogMetadata>;

/** Returns `undefined` if the file is missing or damaged. */
export function readMetadata(folder: Folder): StoredMetadata | undefined {
  if (!folder.list().includes(METADATA_FILE)) return undefined;
  return decodeMetadata(folder.read(METADATA_FILE, 0, folder.size(METADATA_FILE)), folder.path);
}

/** `log` names the log in an error. */
export function decodeMetadata(bytes: Buffer, log: string): StoredMetadata | undefined {
  if (bytes.length < FORMAT_1_BYTES) return undefined;
  const metadata = { id: bytes.toString('latin1', 1, 9), released: bytes.readUIntLE(9, 6) };
  if (bytes[0] === 1 && bytes.length === FORMAT_1_BYTES)
    return /^[\w-]+$/.test(metadata.id) ? metadata : undefined;

  const checked = bytes.subarray(0, -CHECKSUM_BYTES);
  if (bytes.readUInt32LE(checked.length) !== crc32(checked)) return undefined;
  if (bytes[0] !== FORMAT)
    throw new FreshetError(`${log} has log format ${bytes[0]}, which needs a newer Freshet`);
  return { ...metadata, synced: bytes.readUIntLE(15, 6) };
}

export function writeMetadata(folder: Folder, { id, released, synced }: LogMetadata): void {
  const bytes = Buffer.alloc(FILE_BYTES, FORMAT);
  bytes.write(id, 1, 8, 'latin1');
  bytes.writeUIntLE(released, 9, 6);
  bytes.writeUIntLE(synced, 15, 6);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, -CHECKSUM_BYTES)), FILE_BYTES - CHECKSUM_BYTES);
  folder.write(METADATA_FILE, 0, bytes);
}
