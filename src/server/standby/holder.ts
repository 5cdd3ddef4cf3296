// What the leading server writes in its lease, and what another server needs before it may take over.
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { peekHolder } from '../../coordinator/lease.js';
import { FreshetError } from '../../platform/errors.js';
import { createFileSync, replaceFileSync } from '../../platform/files.js';
import { unwrapKey, wrapKey } from '../../protocol/secrets.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { adoptSealKey } from '../../stores/keys.js';
import type { ServerConfig } from '../config.js';
import { type JobFolder, pathIn, SERVER_FOLDER, serverFolderOf } from '../job-folder.js';
import { lastCheckpointsUrl, openCheckpoints } from '../job/checkpoint-location.js';

/** Data of a job that only one server's directory has. */
export interface LocalData {
  directory: string;
  server: string;
  /** A phrase for the user. */
  what: string;
}

/** The field names are stored. */
export interface Holder {
  /** The id of its data directory. */
  directory: string;
  /** Its host and data directory, for the user. */
  server: string;
  /** The sealing key, encrypted with the cluster key. Absent if its nodes cannot follow another server. */
  wrappedSealKey?: Uint8Array;
  jobs: { topology: string; version: number | null }[];
  /** By job: the data that ties it to one server. */
  ties: Map<string, LocalData>;
}

/** A start may end before it has written to the lease, which then still names an earlier owner. */
const KEPT_OWNERS = 8;

export const newId = (): string => randomBytes(12).toString('hex');

export const leaseStoreOf = (dataDir: string, checkpointsUrl: string): BlobStore =>
  openCheckpoints({ dataDir, name: `${SERVER_FOLDER}/lease` }, checkpointsUrl);

const sharedKeyOf = ({ broker, clusterKey }: ServerConfig): Uint8Array | undefined =>
  'outside' in broker ? clusterKey : undefined;

/** The id stays with a directory that is moved or restored from a backup, as its logs do. */
export function directoryIdOf(dataDir: string): string {
  const file = pathIn(serverFolderOf(dataDir), 'id');
  createFileSync(file, newId());
  return readFileSync(file, 'utf8');
}

/**
 * Records a lease's new owner, and returns the earlier owners from this directory. Those have ended, since this
 * process holds its lock. The owners in a copied directory may still run, so the record also names its own folder.
 */
export function replaceOwner(dataDir: string, owner: string): string[] {
  const home = serverFolderOf(dataDir);
  const [file, path] = [pathIn(home, 'lease.token'), realpathSync(pathIn(home))];
  const place = `${hostname()} ${statSync(path).ino} ${path}`;
  const [owners = '', where] = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
  const ended = where === place ? owners.split(' ').slice(0, KEPT_OWNERS) : [];
  replaceFileSync(file, `${[owner, ...ended].join(' ')}\n${place}`);
  return ended;
}

export function wrapForFollowers(config: ServerConfig, sealKey: Uint8Array): Uint8Array | undefined {
  const clusterKey = sharedKeyOf(config);
  return clusterKey && wrapKey(clusterKey, sealKey);
}

/** For a command that takes a stopped job's store over, which would depose a server that runs the job elsewhere. */
export async function assertNoOtherLeader(folder: JobFolder): Promise<void> {
  const url = await lastCheckpointsUrl(folder);
  const holder = url && (await peekHolder<Holder>(leaseStoreOf(folder.dataDir, url)));
  if (holder && holder.directory !== directoryIdOf(folder.dataDir))
    throw new FreshetError(`the leader is ${holder.server}: run this there`);
}

/** Takes the leader's sealing key. Throws if this server could not carry on the leader's work. */
export function prepareToFollow(config: ServerConfig, leader: Holder, isAlive: boolean): void {
  const clusterKey = sharedKeyOf(config);
  if (!clusterKey || !leader.wrappedSealKey) {
    // This server replaces one that has gone, and is no standby. Jobs with `LocalData` there wait for the user.
    if (!isAlive) return;
    throw new FreshetError(
      `${leader.server} already uses this --checkpoints store. For a standby, give both servers an outside --broker ` +
        'and the same cluster key. For a server of its own, give this one another store',
    );
  }
  let sealKey;
  try {
    sealKey = unwrapKey(clusterKey, leader.wrappedSealKey);
  } catch {
    throw new FreshetError(
      `${leader.server} has led with another cluster key, so its nodes would not follow this server: give both the same key`,
    );
  }
  adoptSealKey(config.dataDir, sealKey, leader.server);
}
