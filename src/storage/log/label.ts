// The small file beside a log's segments, format 1: version (1) | log id (8) | released position (6).
// It is overwritten in place, which is atomic because it lies within one sector.
import { FreshetError } from '../../platform/errors.js';
import type { Folder } from './folder.js';

export const LABEL_FILE = 'label';
const FORMAT = 1;
const LABEL_BYTES = 15;

export interface Label {
  id: string;
  released: number;
}

export function readLabel(folder: Folder): Label | undefined {
  if (!folder.list().includes(LABEL_FILE)) return undefined;
  const bytes = folder.read(LABEL_FILE, 0, LABEL_BYTES);
  // Empty or zeroed: the power failed while the log was being created.
  if (bytes.length < LABEL_BYTES || bytes[0] === 0) return undefined;
  if (bytes[0] !== FORMAT)
    throw new FreshetError(`${folder.path} has log format ${bytes[0]}, which needs a newer Freshet`);
  return { id: bytes.toString('latin1', 1, 9), released: bytes.readUIntLE(9, 6) };
}

export function writeLabel(folder: Folder, { id, released }: Label): void {
  const bytes = Buffer.alloc(LABEL_BYTES, FORMAT);
  bytes.write(id, 1, 8, 'latin1');
  bytes.writeUIntLE(released, 9, 6);
  folder.write(LABEL_FILE, 0, bytes);
}
