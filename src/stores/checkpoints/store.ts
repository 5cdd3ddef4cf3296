// The checkpoints of one topology, in a blob store that one process owns at a time.
//
// Stored format (format.ts has the envelope and the manifest):
//   checkpoints/EPOCH-SEQUENCE   the whole manifest, and the state that changed since the previous checkpoint
//   tables/…                     SSTables of large state, which tasks store themselves and the manifest lists
//   letters/EPOCH-SEQUENCE-N     dead letters, which the manifest lists
//   savepoints/ID                an earlier manifest that can be restored (savepoints.ts)
//   epochs/EPOCH                 the owner's claim (epochs.ts)
//
// Invariants:
// - A checkpoint is complete once its file is durable and the store has then found no later claim. A new owner
//   claims first and reads afterwards, so it sees every checkpoint that completed.
// - Everything that a manifest lists is stored before the manifest is. Files are never modified.
// - Names sort in the order of writing, so the last file is the latest checkpoint.
// - The latest two checkpoints are kept, with every file that they list. If the latest is corrupt, recovery uses
//   the previous one. If both are, it refuses to start.
// - The files that a savepoint lists are kept as well.
// - A write that fails may still have taken effect. `load` supersedes such a write before it returns older state.
import { isDeepStrictEqual } from 'node:util';
import { Serial } from '../../platform/async.js';
import { FreshetError } from '../../platform/errors.js';
import { readerOf } from '../../api/execution-graph.js';
import { liveChunks, type Offset, type RestoredState, type StateChunk } from '../../api/snapshot.js';
import type { BlobStore } from '../blob-store.js';
import { Epochs, padded } from './epochs.js';
import {
  CHECKPOINT_FORMAT,
  type CheckpointFile,
  CorruptFile,
  type Manifest,
  encodeFile,
  type StateRecord,
  decodeFile,
} from './format.js';
import { LetterQuota } from './letter-quota.js';
import {
  emptyIndex,
  type LetterChange,
  type LetterIndex,
  LETTERS_FOLDER,
  sizeOfLetter,
  totalOf,
  withLetters,
} from './letters.js';
import { renameOffsets, withOffsets } from './offsets.js';
import { type Savepoint, Savepoints } from './savepoints.js';
import { readSSTable, type SSTableStorage, SSTABLES_FOLDER, sstablesIn, sstablesOf } from './sstables.js';

export const CHECKPOINTS_FOLDER = 'checkpoints/';

/** State is keyed by its unit, and fits only the same operator at the same version. */
export type StateId = Pick<StateRecord, 'unit' | 'operator' | 'version' | 'pipe'>;

type StateUpdate = StateId & RestoredState;

/** What one region adds at one barrier, or what moves from one store to another. */
export interface Checkpoint {
  states: StateUpdate[];
  read: Map<string, Offset>;
  written: Map<string, Offset>;
  letters?: LetterChange;
}

/** Moves a state to another unit, or deletes it if there is no `to`. A remote node stores these field names. */
export interface StateChange {
  state: StateId;
  to?: string;
}

const NO_CHANGE: Checkpoint = { states: [], read: new Map(), written: new Map() };

export const stateKey = ({ unit, operator, version }: StateId): string => `${unit} ${operator} ${version}`;

export async function holdsCheckpoints(blobs: BlobStore): Promise<boolean> {
  return (await blobs.list(CHECKPOINTS_FOLDER)).length > 0;
}

/** Reads the latest manifest without taking the store over or writing to it. */
export async function peekManifest(blobs: BlobStore): Promise<Manifest | undefined> {
  const names = await blobs.list(CHECKPOINTS_FOLDER);
  for (const name of names.toReversed().slice(0, 2)) {
    try {
      return decodeFile<CheckpointFile>(name, await blobs.get(name)).manifest;
    } catch (error) {
      if (!(error instanceof CorruptFile)) throw error;
    }
  }
  // The owner may have written newer checkpoints meanwhile, and deleted both files.
  if (!isDeepStrictEqual(names, await blobs.list(CHECKPOINTS_FOLDER))) return peekManifest(blobs);
  if (names.length > 1) throw new FreshetError('the last two checkpoints are corrupt');
  return undefined;
}

export async function readStates(blobs: BlobStore, records: StateRecord[]): Promise<StateUpdate[]> {
  const namesOf = (record: StateRecord): string[] => record.files.map(({ name }) => name);
  const chunks = new Map<StateRecord, StateChunk[]>(records.map((record) => [record, []]));
  for (const name of [...new Set(records.flatMap(namesOf))].sort()) {
    const file = decodeFile<CheckpointFile>(name, await blobs.get(name));
    for (const record of records.filter((candidate) => namesOf(candidate).includes(name))) {
      chunks.set(record, liveChunks([...chunks.get(record)!, ...file.chunks.get(stateKey(record))!]));
    }
  }
  return [...chunks].map(([{ unit, operator, version, pipe, implementations, spilled, query }, all]) => {
    return {
      unit,
      operator,
      version,
      pipe,
      implementations,
      chunks: all,
      ...(spilled && { spilled }),
      ...(query && { query }),
    };
  });
}

const letterNamesOf = ({ letters }: Manifest): string[] => letters?.files.map(({ name }) => name) ?? [];

const filesOf = ({ states }: Manifest): string[] =>
  [...states.values()].flatMap(({ files }) => files.map(({ name }) => name));

const tableNamesOf = ({ states }: Manifest): string[] =>
  sstablesOf(states.values()).map(({ name }) => SSTABLES_FOLDER + name);

/** Every file that a manifest needs. */
export const namesListedBy = (manifest: Manifest): string[] => [
  ...filesOf(manifest),
  ...tableNamesOf(manifest),
  ...letterNamesOf(manifest),
];

const groupsOf = (chunks: readonly StateChunk[]): bigint =>
  chunks.reduce((groups, { group }) => groups | (1n << BigInt(group)), 0n);

/** Adds a file to a state's list. A key group that the file holds in full needs no older file. */
function withChunks(files: StateRecord['files'], name: string, chunks: StateChunk[]): StateRecord['files'] {
  const rewritten = groupsOf(chunks.filter(({ full }) => full));
  return [
    ...files.map((file) => ({ ...file, groups: file.groups & ~rewritten })),
    { name, groups: groupsOf(chunks) },
  ].filter(({ groups }) => groups !== 0n);
}

export class CheckpointStore {
  readonly epochs: Epochs;
  readonly tables: SSTableStorage;
  readonly savepoints: Savepoints;
  private latest: Manifest = { checkpoint: 0, states: new Map(), read: new Map(), written: new Map() };
  private latestName: string | undefined;
  private lastNumber = 0;
  private sequence = 0;
  /** Every file that may exist, so that unneeded ones can be deleted without listing the store. */
  private stored = new Set<string>();
  /** The last write failed, but may have taken effect. */
  private isInDoubt = false;
  private readonly queue = new Serial();
  private readonly quota: LetterQuota;

  private constructor(
    readonly blobs: BlobStore,
    private readonly owner: string,
    private readonly warn: (message: string) => void,
  ) {
    this.epochs = new Epochs(blobs, owner);
    this.tables = sstablesIn(blobs);
    this.savepoints = new Savepoints(blobs);
    this.quota = new LetterQuota(blobs);
  }

  static async takeOver(
    blobs: BlobStore,
    owner: string,
    warn: (message: string) => void,
  ): Promise<CheckpointStore> {
    const store = new CheckpointStore(blobs, owner, warn);
    // Checkpoints sort by epoch, so the new epoch must be above the latest checkpoint's even if the claims are gone.
    const newest = (await blobs.list(CHECKPOINTS_FOLDER)).at(-1)?.slice(CHECKPOINTS_FOLDER.length) ?? '';
    await store.epochs.takeOver(parseInt(newest, 10) || 0);
    await Promise.all([store.findLatest(), store.savepoints.load(warn)]);
    return store;
  }

  get manifest(): Readonly<Manifest> {
    return this.latest;
  }

  /** How many bytes the disk allows dead letters to take. */
  get letterQuota(): number {
    return this.quota.measure(this.letterBytes).quota;
  }

  nextNumber(): number {
    return ++this.lastNumber;
  }

  /** The latest complete checkpoint of the parts in `scope`: see `scopeOf`. */
  load(scope: readonly string[]): Promise<Checkpoint> {
    const wanted = new Set(scope);
    return this.queue.run(async () => {
      // Recovery rewrites buffers, so the next owner must not find a later checkpoint that needs their old records.
      if (this.isInDoubt) await this.write(NO_CHANGE);
      const { states, read, written } = this.latest;
      return {
        states: await readStates(
          this.blobs,
          [...states.values()].filter(({ unit }) => wanted.has(unit)),
        ),
        read: new Map([...read].filter(([unit]) => wanted.has(readerOf(unit)))),
        written: new Map([...written].filter(([unit]) => wanted.has(unit))),
      };
    });
  }

  /** Stores a checkpoint durably, and then deletes what neither it nor the one before it needs. */
  commit(checkpoint: Checkpoint): Promise<void> {
    return this.queue.run(async () => {
      const { letters, read } = checkpoint;
      // A region's checkpoint removes the letters that it has replayed. Any other removal is a purge or a transfer.
      if (letters?.removed && read.size > 0)
        await this.savepoints.keepReplayed(this.latest.letters, letters.removed);
      await this.write(letters ? { ...checkpoint, letters: await this.fitToDisk(letters) } : checkpoint);
    });
  }

  /** Stores a checkpoint that changes dead letters alone. */
  changeLetters(letters: LetterChange): Promise<void> {
    return this.commit({ ...NO_CHANGE, letters });
  }

  /** Makes the next checkpoint delete the SSTables that an epoch stored for a checkpoint that never completed. */
  dropUnusedTables(epochTag: string): void {
    if (tableNamesOf(this.latest).length === 0) return;
    this.blobs.list(SSTABLES_FOLDER + epochTag).then(
      (names) => this.queue.run(() => names.forEach((name) => this.stored.add(name))),
      // The next owner finds and deletes them.
      () => {},
    );
  }

  /** Replaces these units' state with what `load` returned in another store, whose SSTables are in `source`. */
  importState(checkpoint: Checkpoint, source: SSTableStorage): Promise<void> {
    return this.queue.run(async () => {
      for (const table of sstablesOf(checkpoint.states))
        await this.tables.put(table.name, await readSSTable(source, table));
      await this.write(checkpoint, { replaces: true });
    });
  }

  /** Atomically renames and deletes state, and moves offsets to the ids that `idOf` gives. It is idempotent. */
  migrateState(changes: readonly StateChange[], idOf = (unit: string) => unit): Promise<void> {
    return this.queue.run(async () => {
      const { states, read, written } = this.latest;
      const base = {
        ...this.latest,
        states: new Map(states),
        read: renameOffsets(read, idOf),
        written: renameOffsets(written, idOf),
      };
      const renamed: StateUpdate[] = [];
      for (const { state, to } of changes) {
        const record = states.get(stateKey(state));
        base.states.delete(stateKey(state));
        if (record && to) renamed.push({ ...(await readStates(this.blobs, [record]))[0]!, unit: to });
      }
      if (isDeepStrictEqual(base, this.latest)) return;
      await this.write({ ...NO_CHANGE, states: renamed }, { replaces: true, base });
      // A second checkpoint, so that falling back to the previous one cannot restore what was deleted.
      await this.write(NO_CHANGE);
    });
  }

  /** Deletes all the state of these units. */
  discard(units: readonly string[]): Promise<void> {
    const records = [...this.latest.states.values()].filter(({ unit }) => units.includes(unit));
    return this.migrateState(records.map((state) => ({ state })));
  }

  /** Keeps the latest checkpoint as a savepoint. */
  takeSavepoint(savepoint: Omit<Savepoint, 'manifest'>): Promise<void> {
    return this.queue.run(() => this.savepoints.add({ ...savepoint, manifest: this.latest }));
  }

  /** Drops all other savepoints, and deletes the files that only they needed. */
  keepSavepoints(kept: readonly Savepoint[]): Promise<void> {
    return this.queue.run(async () => {
      if (kept.length === this.savepoints.all.length) return;
      await this.epochs.assertOwned();
      await this.savepoints.keepOnly(kept);
      await this.write(NO_CHANGE);
    });
  }

  /** Atomically goes back to a savepoint's state and dead letters, at these offsets. No region may be running. */
  restoreSavepoint(
    savepoint: Savepoint,
    { read, written }: Pick<Manifest, 'read' | 'written'>,
  ): Promise<void> {
    return this.queue.run(async () => {
      const { letters } = this.latest;
      const base: Manifest = { ...savepoint.manifest, read, written };
      if (letters) base.letters = { ...letters, files: base.letters?.files ?? [] };
      const unlogged = await this.savepoints.unloggedSince(savepoint, letters);
      // Without `sending`, since the list would otherwise take them for redeliveries of themselves.
      const added = unlogged.map((letter) => ({ ...letter, sending: undefined }));
      await this.write({ ...NO_CHANGE, ...(letters && { letters: { added } }) }, { base });
      // A second checkpoint, so that falling back to the previous one cannot undo the restore.
      await this.write(NO_CHANGE);
    });
  }

  /** Throws `CorruptFile` unless all the state that a manifest lists is intact. */
  async verify(manifest: Manifest): Promise<void> {
    for (const name of new Set(filesOf(manifest))) await this.readFile(name);
    for (const table of sstablesOf(manifest.states.values())) await readSSTable(this.tables, table);
  }

  private get letterBytes(): number {
    return totalOf(this.latest.letters?.files ?? [], 'bytes');
  }

  /** Lowers a change's cap to what the disk allows. For a large change, it deletes the oldest letters first. */
  private async fitToDisk(change: LetterChange): Promise<LetterChange> {
    const coming = change.transfer?.letters ?? change.added ?? [];
    const bytes = coming.reduce((sum, letter) => sum + sizeOfLetter(letter), 0);
    if (bytes === 0) return change;
    const { quota, slack } = this.quota.measure(this.letterBytes);
    if (bytes > slack && this.letterBytes + bytes > quota) {
      await this.write({ ...NO_CHANGE, letters: { maxBytes: quota - bytes } });
      // The evicted files are deleted only when the previous checkpoint no longer lists them either.
      await this.write(NO_CHANGE);
    }
    return { ...change, maxBytes: Math.min(quota, change.maxBytes ?? Infinity) };
  }

  private async write(
    { states, read, written, letters }: Checkpoint,
    { replaces = false, base = this.latest } = {},
  ): Promise<void> {
    const name = `${CHECKPOINTS_FOLDER}${padded(this.epochs.current)}-${padded(++this.sequence)}`;
    const manifest: Manifest = {
      checkpoint: this.lastNumber,
      states: new Map(base.states),
      read: withOffsets(base.read, read),
      written: withOffsets(base.written, written),
    };
    const index = letters ? await this.writeLetters(base.letters, letters, name) : base.letters;
    if (index) manifest.letters = index;
    const added = new Map<string, StateChunk[]>();
    for (const { chunks, ...record } of states) {
      const key = stateKey(record);
      const before = replaces ? [] : (manifest.states.get(key)?.files ?? []);
      manifest.states.set(key, { ...record, files: withChunks(before, name, chunks) });
      added.set(key, chunks);
    }

    this.stored.add(name);
    this.isInDoubt = true;
    await this.blobs.put(
      name,
      encodeFile({ manifest, chunks: added } satisfies CheckpointFile, CHECKPOINT_FORMAT),
    );
    await this.epochs.assertOwned();
    this.isInDoubt = false;
    // Not before now: a failed commit is tried again, and another region's checkpoint must not delete its tables meanwhile.
    for (const table of tableNamesOf(manifest)) this.stored.add(table);
    const kept = [manifest, this.latest, ...this.savepoints.all.map((savepoint) => savepoint.manifest)];
    const needed = new Set([name, this.latestName, ...kept.flatMap(namesListedBy)]);
    [this.latest, this.latestName] = [manifest, name];
    await this.deleteExcept(needed);
  }

  private writeLetters(
    index: LetterIndex | undefined,
    change: LetterChange,
    checkpoint: string,
  ): Promise<LetterIndex> {
    let files = 0;
    const nextName = (): string => {
      const name = `${checkpoint.replace(CHECKPOINTS_FOLDER, LETTERS_FOLDER)}-${files++}`;
      this.stored.add(name);
      return name;
    };
    return withLetters(index ?? emptyIndex(this.owner), change, {
      blobs: this.blobs,
      nextName,
      warn: this.warn,
    });
  }

  private async deleteExcept(needed: Set<string | undefined>): Promise<void> {
    for (const name of this.stored) {
      if (needed.has(name)) continue;
      try {
        await this.blobs.delete(name);
        this.stored.delete(name);
      } catch {
        // The checkpoint is complete all the same, and the next one tries again.
        return;
      }
    }
  }

  private async readFile(name: string): Promise<CheckpointFile> {
    return decodeFile<CheckpointFile>(name, await this.blobs.get(name));
  }

  /** Checks the SSTables that the previous checkpoint lacks. For a shared one, falling back would not help. */
  private async checkNewTables({ states }: Manifest, before: string | undefined): Promise<void> {
    const tables = sstablesOf(states.values());
    if (tables.length === 0) return;
    const older = before === undefined ? undefined : await this.readFile(before).catch(() => undefined);
    const shared = new Set(older && tableNamesOf(older.manifest));
    for (const table of tables)
      if (!shared.has(SSTABLES_FOLDER + table.name)) await readSSTable(this.tables, table);
  }

  private async findLatest(): Promise<void> {
    const names = await this.blobs.list(CHECKPOINTS_FOLDER);
    const others = await Promise.all(
      [SSTABLES_FOLDER, LETTERS_FOLDER].map((folder) => this.blobs.list(folder)),
    );
    this.stored = new Set([...names, ...others.flat()]);
    for (const name of names.toReversed().slice(0, 2)) {
      try {
        const { manifest } = await this.readFile(name);
        for (const needed of new Set(filesOf(manifest))) await this.readFile(needed);
        if (name === names.at(-1)) await this.checkNewTables(manifest, names.at(-2));
        [this.latest, this.latestName, this.lastNumber] = [manifest, name, manifest.checkpoint];
        return;
      } catch (error) {
        if (!(error instanceof CorruptFile)) throw error;
        this.warn(`${error.message}, so the checkpoint before it is used`);
      }
    }
    // Before the first checkpoint there is no state, and the logs are not trimmed until the second.
    if (names.length > 1) {
      throw new FreshetError(
        'the last two checkpoints are corrupt: restore them from a backup, or start anew with --fresh',
      );
    }
  }
}
