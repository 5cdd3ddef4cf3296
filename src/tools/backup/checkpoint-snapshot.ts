import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { locationFileOf, openCheckpoints } from '../../server/job/checkpoint-location.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { pathOfName } from '../../stores/blobs/names.js';
import type { Manifest } from '../../stores/checkpoints/format.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import { readSavepoints } from '../../stores/checkpoints/savepoints.js';
import { CHECKPOINTS_FOLDER, namesListedBy, peekManifest } from '../../stores/checkpoints/store.js';
import { Changed, type OpenFile, type OpenFiles } from './open-files.js';

/** The job's record, which says what version the checkpoint belongs to. */
const RECORD = 'job/record';
/** These files never change, so a second attempt need not download them again. */
const IMMUTABLE = /^(?:checkpoints|tables|letters|job\/versions)\//;

/** One job's checkpoint store, at its latest checkpoint. A store outside the data directory is brought into it. */
export class CheckpointSnapshot {
  private readonly byName = new Map<string, OpenFile>();
  private readonly store: BlobStore;
  private manifest: Manifest | undefined;

  /** `job` is the job's folder within the data directory, and `url` its `--checkpoints`. Downloads go to `scratch`. */
  constructor(
    private readonly files: OpenFiles,
    readonly job: string,
    readonly url: string | undefined,
    private readonly scratch: string,
  ) {
    this.store = openCheckpoints({ dataDir: files.root, name: job }, url);
  }

  async take(): Promise<void> {
    try {
      await this.openAll();
    } catch (error) {
      if (error instanceof Changed) throw error;
      throw new FreshetError(`cannot read the checkpoints of "${this.job}": ${messageOf(error)}`);
    }
  }

  /** With a store that was outside, this includes a record of the new location, to replace the job's own. */
  async contents(): Promise<OpenFile[]> {
    const contents = [...this.byName.values()];
    if (this.url === undefined) return contents;
    const location = locationFileOf({ dataDir: this.scratch, name: this.job });
    await location.write({});
    return [
      ...contents,
      ...location.files.map((name) => this.files.open(`${this.job}/${name}`, this.scratch)!),
    ];
  }

  /** Whether a source has stored a dead letter since the snapshot was taken. */
  async lacksSourceLetters(): Promise<boolean> {
    const latest = await peekManifest(this.store);
    return !isDeepStrictEqual(latest?.letters?.collected, this.manifest?.letters?.collected);
  }

  /** The remote nodes that have logs or state of this job. `hasLog` says whether a unit's log is on this machine. */
  async remoteNodes(hasLog: (unit: string) => boolean): Promise<string[]> {
    const nodesIn = async (name: string): Promise<string[]> => [
      ...((await new MetadataFile<Map<string, string>>(this.view, name).read())?.values() ?? []),
    ];
    const copies = [...(this.manifest?.read.keys() ?? [])].flatMap((unit) =>
      hasLog(unit) ? [] : (unit.split('@')[1] ?? []),
    );
    // An empty name stands for this machine.
    return [...new Set([...(await nodesIn('homes')), ...(await nodesIn('holders')), ...copies])].filter(
      Boolean,
    );
  }

  private async openAll(): Promise<void> {
    const { store, view, byName } = this;
    const record = await store.get(RECORD);
    // Checkpoints come first, since everything that they list was stored before them.
    const checkpoints = await store.list(CHECKPOINTS_FOLDER);
    for (const name of checkpoints.toReversed()) await this.open(name);
    for (const name of await store.list('')) if (!name.startsWith(CHECKPOINTS_FOLDER)) await this.open(name);

    if (Buffer.compare(record ?? Buffer.of(), (await view.get(RECORD)) ?? Buffer.of()) !== 0)
      throw new Changed(`"${this.job}" was being deployed`);
    const assertOpen = (names: string[]): void => {
      const missing = names.find((name) => !byName.has(name));
      if (missing) throw new Changed(`${missing} of "${this.job}" was missing`);
    };
    assertOpen(checkpoints.slice(-1));
    this.manifest = await peekManifest(view);
    const savepoints = await readSavepoints(view, () => {});
    for (const { manifest } of [{ manifest: this.manifest }, ...savepoints])
      if (manifest) assertOpen(namesListedBy(manifest));
  }

  private async open(name: string): Promise<void> {
    const path = `${this.job}/state/${pathOfName(name)}`;
    if (this.url !== undefined) await this.download(name, join(this.scratch, path));
    const file = this.files.open(path, this.url === undefined ? undefined : this.scratch);
    if (file) this.byName.set(name, file);
  }

  private async download(name: string, to: string): Promise<void> {
    if (IMMUTABLE.test(name) && existsSync(to)) return;
    const bytes = await this.store.get(name);
    if (!bytes) return rm(to, { force: true });
    await mkdir(dirname(to), { recursive: true });
    await writeFile(to, bytes);
  }

  /** The files that are open, as a store that ignores writes. */
  private get view(): BlobStore {
    const { byName } = this;
    return {
      get: (name) => Promise.resolve(byName.get(name)?.readWhole()),
      list: (prefix) => Promise.resolve([...byName.keys()].filter((name) => name.startsWith(prefix)).sort()),
      put: () => Promise.resolve(),
      putIfAbsent: () => Promise.resolve(false),
      delete: () => Promise.resolve(),
    };
  }
}
