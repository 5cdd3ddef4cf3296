// Large keyed state is in SSTables, stored beside the checkpoints that list them. src/state defines their format.
import { crc32 } from 'node:zlib';
import type { SavedState, TableHandle } from '../../api/snapshot.js';
import type { BlobStore } from '../blob-store.js';
import { CorruptFile } from './format.js';

export const SSTABLES_FOLDER = 'tables/';

/** A checkpoint store's SSTables by name, whether the store is reached directly or through another process. */
export interface SSTableStorage {
  get(name: string): Promise<Uint8Array | undefined>;
  put(name: string, bytes: Uint8Array): Promise<void>;
}

export const sstablesIn = (blobs: BlobStore): SSTableStorage => ({
  get: (name) => blobs.get(SSTABLES_FOLDER + name),
  put: (name, bytes) => blobs.put(SSTABLES_FOLDER + name, bytes),
});

/** The distinct SSTables of these states. */
export function sstablesOf(states: Iterable<Pick<SavedState, 'spilled'>>): TableHandle[] {
  const runs = [...states].flatMap(({ spilled = [] }) => spilled.flatMap(({ runs }) => runs));
  return [...new Map(runs.flatMap(({ tables }) => tables).map((table) => [table.name, table])).values()];
}

export async function readSSTable(storage: SSTableStorage, { name, crc }: TableHandle): Promise<Uint8Array> {
  const bytes = await storage.get(name);
  if (bytes && crc32(bytes) === crc) return bytes;
  throw new CorruptFile(`${SSTABLES_FOLDER}${name} is ${bytes ? 'corrupt' : 'missing'}`);
}
