// Where a topology's checkpoints are. A run that looked for them elsewhere would quietly start with no state.
import { join, resolve } from 'node:path';
import { FreshetError } from '../../platform/errors.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { openBlobStore } from '../../stores/blobs/open.js';
import { sectionOf } from '../../stores/blobs/section.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import { holdsCheckpoints } from '../../stores/checkpoints/store.js';

const STORE_TIMEOUT_MS = 60_000;

interface Place {
  dataDir: string;
  /** The topology's folder in a data directory. */
  name: string;
}

const defaultFolderOf = ({ dataDir, name }: Place): string => join(dataDir, name, 'state');

/** `url` is what `--checkpoints` gives. */
export function openCheckpoints(place: Place, url: string | undefined): BlobStore {
  if (url === undefined) return openBlobStore(defaultFolderOf(place));
  return sectionOf(openBlobStore(url), `${place.name}/`, STORE_TIMEOUT_MS);
}

const storeNoteOf = (place: Place, warn?: (message: string) => void): MetadataFile<{ url?: string }> =>
  new MetadataFile(openBlobStore(join(place.dataDir, place.name)), 'store', warn);

/** The store that the last run used. */
export async function openLastCheckpoints(place: Place): Promise<BlobStore> {
  return openCheckpoints(place, (await storeNoteOf(place).read())?.url);
}

/** Refuses a change of store that would leave the checkpoints behind, and otherwise notes the store. */
export async function followCheckpoints(
  place: Place & { checkpoints: BlobStore },
  { checkpoints, fresh }: { checkpoints?: string; fresh?: boolean },
  warn: (message: string) => void,
): Promise<void> {
  const url = checkpoints === undefined || checkpoints.includes('://') ? checkpoints : resolve(checkpoints);
  const note = storeNoteOf(place, warn);
  const before = await note.read();
  if (before && before.url === url) return;
  // Asked in any case, so that a store which cannot be used is never noted.
  const canResume = await holdsCheckpoints(place.checkpoints);

  const folderOf = (store: string | undefined): string =>
    store === undefined ? defaultFolderOf(place) : `${store.replace(/\/$/, '')}/${place.name}`;
  // A store that does not answer may well hold some.
  if (before && !fresh && (await holdsCheckpoints(openCheckpoints(place, before.url)).catch(() => true))) {
    const [from, to] = [folderOf(before.url), folderOf(url)];
    if (!canResume) {
      throw new FreshetError(
        `the last run kept its checkpoints in ${from}: give --checkpoints as it did, copy them to ${to}, or start anew with --fresh`,
      );
    }
    warn(`the last run kept its checkpoints in ${from}, and this one goes on from those in ${to}`);
  }
  await note.write({ url });
}
