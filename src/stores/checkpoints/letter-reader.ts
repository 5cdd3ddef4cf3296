// Reads, selects and purges dead letters a file at a time, while checkpoints may go on replacing the files.
import type { StoredLetter } from '../../api/letter.js';
import type { BlobStore } from '../blob-store.js';
import { CorruptFile } from './format.js';
import { kindOfReason } from './letter-groups.js';
import { type LetterFile, type LetterIndex, readLetters } from './letters.js';
import type { CheckpointStore } from './store.js';

export interface LetterFilter {
  steps?: string[];
  ids?: number[];
  /** `from` is inclusive, and `to` is exclusive. */
  from?: number;
  to?: number;
  /** Only reasons of this kind: see `kindOfReason`. */
  kind?: string;
  /** Leaves out letters that came after this one. */
  lastId?: number;
}

interface LetterSource {
  blobs: BlobStore;
  latestIndex(): Promise<LetterIndex | undefined>;
  onDamage(file: LetterFile): Promise<void> | void;
}

function matcherOf({
  steps,
  ids,
  from = -Infinity,
  to = Infinity,
  kind,
  lastId = Infinity,
}: LetterFilter): (letter: StoredLetter) => boolean {
  const wanted = ids && new Set(ids);
  return ({ step, id, time, reason }) =>
    (steps?.includes(step) ?? true) &&
    (wanted?.has(id) ?? true) &&
    from <= time &&
    time < to &&
    id <= lastId &&
    (kind === undefined || kindOfReason(reason) === kind);
}

/** The matching letters in batches, oldest first. Letters that are added meanwhile are left out. */
export async function* selectLetters(
  source: LetterSource,
  filter: LetterFilter,
): AsyncGenerator<StoredLetter[]> {
  let index = await source.latestIndex();
  const end = index?.nextId ?? 0;
  const matches = matcherOf(filter);
  let next = 0;
  const isWanted = ({ first, last }: LetterFile): boolean =>
    last >= next && first < end && (filter.ids?.some((id) => first <= id && id <= last) ?? true);
  for (let file; (file = index?.files.find(isWanted));) {
    const letters = await readLetters(source.blobs, file).catch((error: unknown) => {
      if (error instanceof CorruptFile) return undefined;
      throw error;
    });
    if (letters) {
      const batch = letters.filter((letter) => letter.id >= next && letter.id < end && matches(letter));
      if (batch.length > 0) yield batch;
    } else {
      index = await source.latestIndex();
      // A file that is no longer listed was replaced by a newer checkpoint, and is not damaged.
      const { name } = file;
      if (!index?.files.some((listed) => listed.name === name)) continue;
      await source.onDamage(file);
    }
    next = file.last + 1;
  }
}

/** For the store's owner. Removing a letter from a damaged file makes the store drop that file, with a warning. */
export const lettersIn = (store: CheckpointStore): LetterSource => ({
  blobs: store.blobs,
  latestIndex: () => Promise.resolve(store.manifest.letters),
  onDamage: ({ first }) => store.changeLetters({ removed: [first] }),
});

/** Those of `ids` that are in the list. */
export async function stillListed(store: CheckpointStore, ids: number[]): Promise<number[]> {
  const listed: number[] = [];
  for await (const batch of selectLetters(lettersIn(store), { ids }))
    for (const { id } of batch) listed.push(id);
  return listed;
}

export async function purgeLetters(store: CheckpointStore, filter: LetterFilter): Promise<number> {
  let purged = 0;
  for await (const batch of selectLetters(lettersIn(store), filter)) {
    await store.changeLetters({ removed: batch.map(({ id }) => id) });
    purged += batch.length;
  }
  // The previous checkpoint still lists the purged files, so one more checkpoint is needed to delete them.
  if (purged > 0) await store.changeLetters({});
  return purged;
}
