// Dead letters are kept in immutable files, which a checkpoint's manifest lists. So a letter is added or removed
// exactly when a checkpoint completes, and another process can read them all without a lock.
import { createHash } from 'node:crypto';
import type { Letter, StoredLetter } from '../../api/letter.js';
import type { BlobStore } from '../blob-store.js';
import { CorruptFile, encodeFile, decodeFile } from './format.js';

export const LETTERS_FOLDER = 'letters/';

const MAX_FILE_BYTES = 2 ** 20;
/** Letters are evicted a file at a time, so a small cap needs small files. */
const MIN_FILES = 16;
/** The approximate size of a letter besides its value, key and reason. */
const OVERHEAD_BYTES = 80;
const DIGESTS_KEPT = 256;

export interface LetterFile {
  name: string;
  /** The ids of the file's first and last letters. */
  first: number;
  last: number;
  count: number;
  bytes: number;
}

/** Part of the manifest. The field names here and in `LetterFile` are stored, and must not change. */
export interface LetterIndex {
  /** Identifies this list. A letter's id is unique only within its list. */
  list: string;
  /** Oldest first. */
  files: LetterFile[];
  nextId: number;
  evicted: number;
  /** Digests of the messages that sources have rejected recently, to recognise a redelivery. */
  sendings: string[];
  /** On the coordinator, by node: how much of that node's list has been transferred. */
  collected: Map<string, { list: string; last: number; evicted: number }>;
  /** On a node: ids in the coordinator's list that were replayed here, and not yet reported to the coordinator. */
  replayed: number[];
}

/** The oldest letters of a node's list, sent to the coordinator. Applying a transfer twice changes nothing. */
export interface LetterTransfer extends Pick<LetterIndex, 'list' | 'evicted' | 'replayed'> {
  letters: StoredLetter[];
}

export interface LetterChange {
  /** Above this size, the oldest letters are evicted. */
  maxBytes?: number;
  added?: Letter[];
  removed?: number[];
  transfer?: LetterTransfer & { node: string };
  /** Ids that join `LetterIndex.replayed`, and ids that leave it. */
  replayed?: number[];
  reported?: number[];
}

interface LetterFiles {
  blobs: BlobStore;
  nextName(): string;
  warn(message: string): void;
}

export const emptyIndex = (list: string): LetterIndex => {
  return { list, files: [], nextId: 1, evicted: 0, sendings: [], collected: new Map(), replayed: [] };
};

export const sizeOfLetter = ({ value, key, reason }: Letter): number =>
  value.length + key.length + reason.length + OVERHEAD_BYTES;

export const totalOf = (files: readonly LetterFile[], field: 'count' | 'bytes'): number =>
  files.reduce((sum, file) => sum + file[field], 0);

export async function readLetters(
  blobs: BlobStore,
  { name }: Pick<LetterFile, 'name'>,
): Promise<StoredLetter[]> {
  return decodeFile<StoredLetter[]>(name, await blobs.get(name));
}

/** Writes the files that a change needs, and returns the index that lists them. The old index stays valid. */
export async function withLetters(
  before: LetterIndex,
  change: LetterChange,
  store: LetterFiles,
): Promise<LetterIndex> {
  const { transfer, maxBytes = Infinity, replayed = [] } = change;
  const editor = new IndexEditor(before, store);
  const { index } = editor;
  const reported = new Set(change.reported);
  index.replayed = [...index.replayed.filter((id) => !reported.has(id)), ...replayed];
  await editor.remove(transfer?.replayed ?? change.removed ?? []);
  await editor.add(
    editor.withoutRepeats(transfer ? editor.receive(transfer) : (change.added ?? [])),
    maxBytes,
  );
  await editor.evictTo(maxBytes);
  return index;
}

class IndexEditor {
  readonly index: LetterIndex;
  /** The files that no checkpoint lists yet. */
  private readonly unlisted = new Set<string>();

  constructor(
    before: LetterIndex,
    private readonly store: LetterFiles,
  ) {
    this.index = { ...before, files: [...before.files], collected: new Map(before.collected) };
  }

  /** Records a transfer, and returns its letters that no earlier transfer has brought. */
  receive({ node, list, letters, evicted }: LetterTransfer & { node: string }): Letter[] {
    const known = this.index.collected.get(node);
    const before = known?.list === list ? known : { last: 0, evicted: 0 };
    const unseen = letters.filter(({ id }) => id > before.last);
    const now = { list, last: unseen.at(-1)?.id ?? before.last, evicted: Math.max(evicted, before.evicted) };
    this.index.evicted += now.evicted - before.evicted;
    this.index.collected.set(node, now);
    return unseen;
  }

  withoutRepeats(letters: readonly Letter[]): Letter[] {
    const digests = new Set(this.index.sendings);
    const unseen = letters.filter(({ sending, step, task, value }) => {
      if (!sending) return true;
      const hash = createHash('sha256').update(`${step} ${task.node} ${sending.receipt} `).update(value);
      const digest = hash.digest('base64').slice(0, 10);
      const isKnown = digests.delete(digest);
      digests.add(digest);
      return !(isKnown && sending.mayRepeat);
    });
    this.index.sendings = [...digests].slice(-DIGESTS_KEPT);
    return unseen;
  }

  async remove(ids: readonly number[]): Promise<void> {
    const gone = new Set(ids);
    const files: LetterFile[] = [];
    for (const file of this.index.files) {
      if (!ids.some((id) => file.first <= id && id <= file.last)) {
        files.push(file);
        continue;
      }
      const kept = (await this.readOrDrop(file)).filter(({ id }) => !gone.has(id));
      if (kept.length > 0) files.push(await this.write(kept));
    }
    this.index.files = files;
  }

  async add(letters: readonly Letter[], maxBytes: number): Promise<void> {
    if (letters.length === 0) return;
    const { index } = this;
    const fileBytes = Math.min(MAX_FILE_BYTES, maxBytes / MIN_FILES);
    let batch: StoredLetter[] = [];
    let bytes = 0;
    for (const letter of letters) {
      if (bytes > 0 && bytes + sizeOfLetter(letter) > fileBytes) {
        index.files.push(await this.write(batch));
        [batch, bytes] = [[], 0];
        await this.evictTo(maxBytes);
      }
      batch.push({ ...letter, id: index.nextId++ });
      bytes += sizeOfLetter(letter);
    }
    // Files of similar size are merged, so a trickle neither makes many files nor rewrites a large one each time.
    for (let last; (last = index.files.at(-1)) && last.bytes <= Math.min(2 * bytes, fileBytes - bytes);) {
      batch = [...(await this.readOrDrop(index.files.pop()!)), ...batch];
      bytes += last.bytes;
    }
    index.files.push(await this.write(batch));
  }

  /** The newest file always stays, so a letter that is larger than the cap is kept whole. */
  async evictTo(maxBytes: number): Promise<void> {
    const { index } = this;
    for (let bytes = totalOf(index.files, 'bytes'); bytes > maxBytes && index.files.length > 1;) {
      const oldest = index.files.shift()!;
      bytes -= oldest.bytes;
      index.evicted += oldest.count;
      if (this.unlisted.has(oldest.name)) await this.store.blobs.delete(oldest.name);
    }
  }

  /** A damaged file must not keep checkpoints from completing. */
  private async readOrDrop(file: LetterFile): Promise<StoredLetter[]> {
    try {
      return await readLetters(this.store.blobs, file);
    } catch (error) {
      if (!(error instanceof CorruptFile)) throw error;
      this.store.warn(`${error.message}, so ${file.count} dead letters are lost`);
      this.index.evicted += file.count;
      return [];
    }
  }

  private async write(letters: StoredLetter[]): Promise<LetterFile> {
    const [name, encoded] = [this.store.nextName(), encodeFile(letters)];
    await this.store.blobs.put(name, encoded);
    this.unlisted.add(name);
    const [first, last] = [letters[0]!.id, letters.at(-1)!.id];
    return { name, first, last, count: letters.length, bytes: encoded.length };
  }
}
