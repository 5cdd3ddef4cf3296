// Where a job's checkpoints are. The location is recorded, because a run that looked elsewhere would silently
// start with no state.
import { resolve } from 'node:path';
import { FreshetError } from '../../platform/errors.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { openBlobStore } from '../../stores/blobs/open.js';
import { withPrefix } from '../../stores/blobs/prefixed.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import { holdsCheckpoints } from '../../stores/checkpoints/store.js';
import { withoutPassword } from '../../stores/location.js';
import { type JobFolder, pathIn } from '../job-folder.js';

const STORE_TIMEOUT_MS = 60_000;

const defaultFolderOf = (folder: JobFolder): string => pathIn(folder, 'state');

export function openCheckpoints(folder: JobFolder, url: string | undefined): BlobStore {
  if (url === undefined) return openBlobStore(defaultFolderOf(folder));
  return withPrefix(openBlobStore(url), `${folder.name}/`, STORE_TIMEOUT_MS);
}

export const locationFileOf = (
  folder: JobFolder,
  warn?: (message: string) => void,
): MetadataFile<{ url?: string }> => new MetadataFile(openBlobStore(pathIn(folder)), 'store', warn);

/** The `--checkpoints` of the last run, without a password. */
export const lastCheckpointsUrl = async (folder: JobFolder): Promise<string | undefined> =>
  (await locationFileOf(folder).read())?.url;

/** The store that the last run used. `given` is the URL of this one, which may have that store's password. */
export async function openLastCheckpoints(folder: JobFolder, given?: string): Promise<BlobStore> {
  const url = await lastCheckpointsUrl(folder);
  return openCheckpoints(folder, given && withoutPassword(given) === url ? given : url);
}

/** Records the store in use. Refuses a change of store that would leave the checkpoints behind. */
export async function recordCheckpointLocation(
  folder: JobFolder,
  { checkpointsUrl: given, fresh }: { checkpointsUrl: string | undefined; fresh: boolean },
  warn: (message: string) => void,
): Promise<void> {
  const url = given?.includes('://') ? withoutPassword(given) : given && resolve(given);
  const locationFile = locationFileOf(folder, warn);
  const before = await locationFile.read();
  if (before && before.url === url) return;
  // The new store is always read, so that an unusable store is never recorded.
  const canResume = await holdsCheckpoints(openCheckpoints(folder, given));

  const folderOf = (store: string | undefined): string =>
    store === undefined ? defaultFolderOf(folder) : `${store.replace(/\/$/, '')}/${folder.name}`;
  // An old store that does not answer is assumed to hold checkpoints.
  if (before && !fresh && (await holdsCheckpoints(openCheckpoints(folder, before.url)).catch(() => true))) {
    const [from, to] = [folderOf(before.url), folderOf(url)];
    if (!canResume) {
      throw new FreshetError(
        `the last run kept its checkpoints in ${from}: give --checkpoints as it did, copy them to ${to}, or start anew with --fresh`,
      );
    }
    warn(`the last run kept its checkpoints in ${from}, and this one goes on from those in ${to}`);
  }
  await locationFile.write({ url });
}
