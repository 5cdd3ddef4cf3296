// Large keyed state is in SSTables, stored beside the checkpoints that list them. src/state defines their format.
import { crc32 } from 'node:zlib';
import type { SavedState, TableHandle } from '../../api/snapshot.js';
import type { BlobStore } from '../blob-store.js';
import { CorruptFile } from './format.js';

export const TABLES_FOLDER = 'tables/';

/** A checkpoint store's SSTables by name, whether the store is reached directly or through another process. */
export interface TableArchive {
  get(name: string): Promise<Uint8Array | undefined>;
  put(name: string, bytes: Uint8Array): Promise<void>;
}

export const tablesIn = (blobs: BlobStore): TableArchive => ({
  get: (name) => blobs.get(TABLES_FOLDER + name),
  put: (name, bytes) => blobs.put(TABLES_FOLDER + name, bytes),
});

/** The distinct SSTables of these states. */
export function tablesOf(states: Iterable<Pick<SavedState, 'spilled'>>): TableHandle[] {
  const runs = [...states].flatMap(({ spilled = [] }) => spilled.flatMap(({ runs }) => runs));
  return [...new Map(runs.flatMap(({ tables }) => tables).map((table) => [table.name, table])).values()];
}

export async function readTable(archive: TableArchive, { name, crc }: TableHandle): Promise<Uint8Array> {
  const bytes = await archive.get(name);
  if (bytes && crc32(bytes) === crc) return bytes;
  throw new CorruptFile(`${TABLES_FOLDER}${name} is ${bytes ? 'corrupt' : 'missing'}`);
}
