// A savepoint is a copy of a manifest. The store keeps every file that it lists, so taking one copies no state.
//
// Stored format (format.ts has the envelope):
//   savepoints/ID             a `Savepoint`
//   savepoints/ID-letters-N   letters for unlogged input that have been replayed since, from id N on
import type { StoredLetter } from '../../api/letter.js';
import type { LogRange } from '../../api/snapshot.js';
import type { BlobStore } from '../blob-store.js';
import { padded } from './epochs.js';
import { CorruptFile, decodeFile, encodeFile, type Manifest } from './format.js';
import { type LetterIndex, readLetters } from './letters.js';

const FOLDER = 'savepoints/';
const NAME = /^savepoints\/\d+$/;

/** A version's sources and buffers by name, with a source's topic filters if it has any. */
export type LoggedSteps = Map<string, { kind: 'source' | 'buffer'; topics?: readonly string[] }>;

/** The field names are stored, and must not change. */
export interface Savepoint {
  id: number;
  takenAt: number;
  manifest: Manifest;
  /** Those of the version that left this state. The manifest may also have offsets of steps that are long gone. */
  steps: LoggedSteps;
  /** It was taken after `--fresh`, and so lacks the state of the version before. */
  isFresh?: boolean;
  /** Why restoring it could not give exact results, if that was known when it was taken. */
  obstacle?: string;
}

const nameOf = (id: number): string => FOLDER + padded(id);

/** Input that a source refused is in no log, so reading the logs again does not bring it back. */
const isUnlogged = ({ kind, task }: StoredLetter): boolean => task.isHead && kind !== undefined;

/** The records that a buffer had released and its reader had yet to read. */
export function unreadIn({ read, written }: Manifest, buffer: string): LogRange | undefined {
  const [start, end] = [read.get(buffer), written.get(buffer)];
  const from = start && start.logId === end?.logId ? start.position : 0;
  return end && from < end.position ? { logId: end.logId, from, to: end.position } : undefined;
}

/** Reads the intact savepoints, oldest first, without taking the store over. */
export async function readSavepoints(
  blobs: BlobStore,
  warn: (message: string) => void,
): Promise<Savepoint[]> {
  const savepoints: Savepoint[] = [];
  for (const name of await blobs.list(FOLDER)) {
    try {
      if (NAME.test(name)) savepoints.push(decodeFile<Savepoint>(name, await blobs.get(name)));
    } catch (error) {
      if (!(error instanceof CorruptFile)) throw error;
      warn(`${error.message}, so that savepoint cannot be restored`);
    }
  }
  return savepoints;
}

/** The savepoints of a store that this process owns. */
export class Savepoints {
  /** Oldest first. */
  all: readonly Savepoint[] = [];

  constructor(private readonly blobs: BlobStore) {}

  /** The records that buffers must keep, because no other log can produce them again. */
  get unread(): LogRange[] {
    return this.all.flatMap(({ manifest }) =>
      [...manifest.written.keys()].flatMap((buffer) => unreadIn(manifest, buffer) ?? []),
    );
  }

  async load(warn: (message: string) => void): Promise<void> {
    this.all = await readSavepoints(this.blobs, warn);
  }

  find(id: number | undefined): Savepoint | undefined {
    return this.all.find((savepoint) => savepoint.id === id);
  }

  async add(savepoint: Savepoint): Promise<void> {
    await this.blobs.put(nameOf(savepoint.id), encodeFile(savepoint));
    this.all = [...this.all, savepoint];
  }

  /** Deletes all other savepoints, and whatever a crash or damage has left of earlier ones. */
  async keepOnly(kept: readonly Savepoint[]): Promise<void> {
    // A savepoint sorts before its letters, so it never outlasts them.
    for (const name of await this.blobs.list(FOLDER))
      if (!kept.some(({ id }) => name.startsWith(nameOf(id)))) await this.blobs.delete(name);
    this.all = kept;
  }

  /** Call before a replay removes these letters. A restore undoes the replay, and must then list them again. */
  async keepReplayed(index: LetterIndex | undefined, ids: readonly number[]): Promise<void> {
    if (this.all.length === 0) return;
    const replayed = new Set(ids);
    for (const file of index?.files ?? []) {
      if (!ids.some((id) => file.first <= id && id <= file.last)) continue;
      const all = await readLetters(this.blobs, file).catch(noneIfCorrupt);
      const letters = all.filter((letter) => replayed.has(letter.id) && isUnlogged(letter));
      if (letters.length === 0) continue;
      for (const { id } of this.all)
        await this.blobs.put(`${nameOf(id)}-letters-${padded(letters[0]!.id)}`, encodeFile(letters));
    }
  }

  /** The letters for unlogged input that the savepoint lacks, whether they are in `index` or have been replayed. */
  async unloggedSince({ id, manifest }: Savepoint, index: LetterIndex | undefined): Promise<StoredLetter[]> {
    const namesIn = (list: LetterIndex | undefined): string[] => list?.files.map(({ name }) => name) ?? [];
    const unloggedIn = async (name: string): Promise<StoredLetter[]> =>
      (await readLetters(this.blobs, { name }).catch(noneIfCorrupt)).filter(isUnlogged);
    // Such a letter has an origin of its own, which stays the same when a replay or a restore gives it a new id.
    const byOrigin = new Map<string, StoredLetter>();
    for (const name of [...(await this.blobs.list(`${nameOf(id)}-`)), ...namesIn(index)])
      for (const letter of await unloggedIn(name)) byOrigin.set(letter.origin.log, letter);
    for (const name of byOrigin.size > 0 ? namesIn(manifest.letters) : [])
      for (const { origin } of await unloggedIn(name)) byOrigin.delete(origin.log);
    return [...byOrigin.values()].sort((a, b) => a.time - b.time);
  }
}

/** The store warns of a damaged file of letters when it drops that file. */
function noneIfCorrupt(error: unknown): StoredLetter[] {
  if (error instanceof CorruptFile) return [];
  throw error;
}
