// What outlasts a job's process, kept under `job/` in its checkpoint store:
//
//   job/record        the `JobRecord`, as a metadata file
//   job/versions/N    the bundle of version N, and the description of its topology
//
// A bundle is written before the record names it, and deleted after the record has ceased to. Each step of a deploy is
// one write of the record, so a crash leaves the job before that step or after it. The field names are stored.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Bundle } from '../../api/bundle.js';
import { decodeJobGraph, encodeJobGraph } from '../../api/job-graph.js';
import { freshFileIn, JOB_FOLDER } from '../../coordinator/leadership.js';
import { FreshetError } from '../../platform/errors.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { padded } from '../../stores/checkpoints/epochs.js';
import { decodeFile, encodeFile } from '../../stores/checkpoints/format.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import { type JobSettings, settingsOf } from '../config.js';
import type { TopologyFile } from '../topology-file.js';
import type { JobVersion } from './version.js';

const FORMAT = 1;
const VERSIONS = `${JOB_FOLDER}versions/`;
export const KEPT_VERSIONS = 10;

export interface VersionEntry {
  version: number;
  deployedAt: number;
  /** The topology file, as the user named it. */
  source: string;
  /** The SHA-256 of the bundle's code and of the graph, which may also depend on the environment. */
  digest: string;
  settings: JobSettings;
  /** The version that this one replaced, which `rollback` returns to. */
  previous?: number;
  /** The savepoint from just before this version first ran. */
  savepoint?: number;
}

/** A switch to a version that has not yet become ready. */
export interface PendingSwitch {
  entry: VersionEntry;
  /** The savepoint that the switch takes first, to return to if the version fails. */
  savepoint?: number;
  /** The savepoint that the version starts on. */
  restore?: number;
  readyWithinMs?: number;
  fresh?: boolean;
  /** With `fresh`: the id of the fresh start before this one. */
  lastFreshId?: string;
  discard?: string[];
}

export interface JobRecord {
  format: number;
  /** What `serve` is to do with the job. Absent if it was never deployed to one, or has been removed. */
  wanted?: 'running' | 'stopped';
  /** The last version that became ready. */
  current?: number;
  /** The kept versions, oldest first. Each has been ready. */
  versions: VersionEntry[];
  pending?: PendingSwitch;
  /** The savepoint of a switch that was given up, until a version has become ready on it. */
  undo?: number;
  /** The highest numbers used. Those of a failed deploy are not used again. */
  lastVersion: number;
  lastSavepoint: number;
}

interface StoredVersion {
  bundle: Bundle;
  graph: Uint8Array;
}

const digestOf = ({ bundle, topology }: JobVersion): string =>
  createHash('sha256').update(bundle.code).update(encodeJobGraph(topology)).digest('hex');

export class JobStore {
  private constructor(
    readonly blobs: BlobStore,
    private readonly file: MetadataFile<JobRecord>,
    public record: Readonly<JobRecord>,
  ) {}

  static async open(blobs: BlobStore, warn?: (message: string) => void): Promise<JobStore> {
    const file = new MetadataFile<JobRecord>(blobs, `${JOB_FOLDER}record`, warn);
    const record = (await file.read()) ?? { format: FORMAT, versions: [], lastVersion: 0, lastSavepoint: 0 };
    if (record.format > FORMAT)
      throw new FreshetError(`the list of versions has format ${record.format}, which needs a newer Freshet`);
    // A fresh start that has been made is not made again, since input may have been accepted after it.
    const { pending } = record;
    if (pending?.fresh)
      pending.fresh = [undefined, pending.lastFreshId].includes(await freshFileIn(blobs).read());
    return new JobStore(blobs, file, record);
  }

  get current(): VersionEntry | undefined {
    return this.entry(this.record.current);
  }

  entry(version: number | undefined): VersionEntry | undefined {
    return this.record.versions.find((entry) => entry.version === version);
  }

  isCurrent(version: JobVersion): boolean {
    const { digest, settings } = this.current ?? {};
    return digest === digestOf(version) && isDeepStrictEqual(settings, settingsOf(version.config));
  }

  async update(changes: Partial<JobRecord>): Promise<void> {
    const record = { ...this.record, ...changes };
    await this.file.write(record);
    this.record = record;
  }

  /** Stores a version's bundle. The record names the version only once a switch to it has begun. */
  async add(version: JobVersion): Promise<VersionEntry> {
    const number = this.record.lastVersion + 1;
    const stored: StoredVersion = { bundle: version.bundle, graph: encodeJobGraph(version.topology) };
    await this.blobs.put(VERSIONS + padded(number), encodeFile(stored));
    const [digest, settings] = [digestOf(version), settingsOf(version.config)];
    const { current: previous } = this.record;
    return { version: number, deployedAt: Date.now(), source: version.source, digest, settings, previous };
  }

  async read({ version, source }: VersionEntry): Promise<TopologyFile> {
    const stored = await this.blobs.get(VERSIONS + padded(version));
    const { bundle, graph } = decodeFile<StoredVersion>(`version ${version}`, stored);
    return { source, bundle, topology: decodeJobGraph(graph), files: [] };
  }

  /** Records a switch, in place of any that is pending. */
  async beginSwitch(pending: PendingSwitch, { isService }: { isService: boolean }): Promise<void> {
    const { record } = this;
    const savepoint = isService && this.current ? record.lastSavepoint + 1 : undefined;
    const lastFreshId = pending.fresh ? await freshFileIn(this.blobs).read() : undefined;
    await this.update({
      // The next server must finish even a job's first deploy.
      wanted: record.wanted ?? (isService ? 'stopped' : undefined),
      pending: { ...pending, savepoint, lastFreshId },
      undo: record.undo ?? record.pending?.savepoint,
      lastVersion: Math.max(record.lastVersion, pending.entry.version),
      lastSavepoint: savepoint ?? record.lastSavepoint,
    });
  }

  /** Makes the pending version the current one. The oldest versions beyond the bound are forgotten. */
  async commit(changes: Partial<JobRecord>): Promise<void> {
    const { entry, savepoint } = this.record.pending!;
    let { versions } = this.record;
    if (!this.entry(entry.version)) {
      const oldest = versions.find(({ version }) => version !== entry.previous);
      versions = [...versions, { ...entry, savepoint }];
      if (versions.length > KEPT_VERSIONS) versions = versions.filter((each) => each !== oldest);
    }
    await this.update({ ...changes, versions, current: entry.version, pending: undefined, undo: undefined });
  }

  /** Gives the pending version up. That holds in this process even if the write fails. */
  async abandon(): Promise<void> {
    const { pending } = this.record;
    if (!pending) return;
    this.record = { ...this.record, pending: undefined, undo: this.record.undo ?? pending.savepoint };
    await this.update({});
  }

  /** Deletes the bundles that the record does not name. */
  async prune(): Promise<void> {
    const { versions, pending } = this.record;
    const kept = [...versions, ...(pending ? [pending.entry] : [])].map(({ version }) => padded(version));
    for (const name of await this.blobs.list(VERSIONS))
      if (!kept.includes(name.slice(VERSIONS.length))) await this.blobs.delete(name);
  }
}
