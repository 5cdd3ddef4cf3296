// Leadership of a topology is ownership of its checkpoint store. The latest coordinator wins, so servers that share a
// store first elect one of them to run coordinators (lease.ts).
//
// - A coordinator leads once its claim to a new epoch is stored (stores/checkpoints/epochs.ts has the format).
//   That epoch is its fencing token, and is higher than the token of every earlier leader.
// - The store checks for a later claim after it writes each checkpoint, so a deposed leader completes no checkpoint.
// - Invitations carry the token. A node that holds a lease leaves its coordinator only for a higher token.
// - Leadership never expires and is never released. A deposed leader gets `Fenced`, and must stop.
import { type Cancel, type Clock, every } from '../platform/clock.js';
import { type Random, randomName } from '../platform/random.js';
import type { BlobStore } from '../stores/blob-store.js';
import { EPOCHS_FOLDER, Fenced } from '../stores/checkpoints/epochs.js';
import { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { CheckpointStore } from '../stores/checkpoints/store.js';

const FENCING_CHECK_MS = 30_000;

/** Where the server keeps a job's versions in its checkpoint store. */
export const JOB_FOLDER = 'job/';
/** What `--fresh` keeps. Epoch claims stay so that the previous leader still sees that it has been fenced. */
const KEPT_FOLDERS = [EPOCHS_FOLDER, JOB_FOLDER, `copies/${JOB_FOLDER}`];

export interface Leadership {
  fencingToken: number;
  store: CheckpointStore;
  /** Identifies the latest `--fresh` start, if there has been one. */
  freshId: string | undefined;
}

/** Holds the id of the latest `--fresh` start. */
export const freshFileIn = (blobs: BlobStore, warn?: (message: string) => void): MetadataFile<string> =>
  new MetadataFile(blobs, 'fresh', warn);

/** Takes the checkpoint store over, which fences any coordinator that still uses it. `fresh` empties it first. */
export async function acquireLeadership(
  { blobs, fresh, random }: { blobs: BlobStore; fresh: boolean; random: Random },
  owner: string,
  warn: (message: string) => void,
): Promise<Leadership> {
  const freshFile = freshFileIn(blobs, warn);
  if (fresh) {
    for (const name of await blobs.list(''))
      if (!KEPT_FOLDERS.some((folder) => name.startsWith(folder))) await blobs.delete(name);
    await freshFile.write(randomName(random));
  }
  const store = await CheckpointStore.takeOver(blobs, owner, warn);
  return { fencingToken: store.epochs.current, store, freshId: await freshFile.read() };
}

/** An idle leader writes no checkpoints, so it must poll to learn that it has been fenced. */
export function watchForFencing(
  store: CheckpointStore,
  clock: Clock,
  onFenced: (error: Fenced) => void,
): Cancel {
  return every(clock, FENCING_CHECK_MS, () => {
    store.epochs.assertOwned().catch((error: unknown) => error instanceof Fenced && onFenced(error));
  });
}
