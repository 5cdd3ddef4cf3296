// The small file beside a log's segments. It is overwritten in place, which is atomic because it lies within one sector.
//   format 1: version (1) | log id (8) | released position (6)
//   format 2: the same | synced position (6) | crc32 of all before it (4)
// Later formats must also end with that checksum, which tells them from damage.
import { crc32 } from 'node:zlib';
import { FreshetError } from '../platform/errors.js';
import type { Folder } from './folder.js';

export const LABEL_FILE = 'label';
const FORMAT = 2;
const LABEL_BYTES = 25;
const FORMAT_1_BYTES = 15;
const CHECKSUM_BYTES = 4;

export interface Label {
  id: string;
  released: number;
  /** Every record before it has been on the disk. After a power cut it may be too low, and never too high. */
  synced: number;
}

/** Format 1 has no `synced`, and no checksum to vouch for the rest. */
export type StoredLabel = Omit<Label, 'synced'> & Partial<Label>;

/** Gives `undefined` if it is missing or damaged. */
export function readLabel(folder: Folder): StoredLabel | undefined {
  if (!folder.list().includes(LABEL_FILE)) return undefined;
  const bytes = folder.read(LABEL_FILE, 0, folder.size(LABEL_FILE));
  if (bytes.length < FORMAT_1_BYTES) return undefined;
  const label = { id: bytes.toString('latin1', 1, 9), released: bytes.readUIntLE(9, 6) };
  if (bytes[0] === 1 && bytes.length === FORMAT_1_BYTES) return /^[\w-]+$/.test(label.id) ? label : undefined;

  const checked = bytes.subarray(0, -CHECKSUM_BYTES);
  if (bytes.readUInt32LE(checked.length) !== crc32(checked)) return undefined;
  if (bytes[0] !== FORMAT)
    throw new FreshetError(`${folder.path} has log format ${bytes[0]}, which needs a newer Freshet`);
  return { ...label, synced: bytes.readUIntLE(15, 6) };
}

export function writeLabel(folder: Folder, { id, released, synced }: Label): void {
  const bytes = Buffer.alloc(LABEL_BYTES, FORMAT);
  bytes.write(id, 1, 8, 'latin1');
  bytes.writeUIntLE(released, 9, 6);
  bytes.writeUIntLE(synced, 15, 6);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, -CHECKSUM_BYTES)), LABEL_BYTES - CHECKSUM_BYTES);
  folder.write(LABEL_FILE, 0, bytes);
}
