// Chooses the version that a job executes next, and the savepoints that it uses.
import { FreshetError } from '../../platform/errors.js';
import type { JobConfig } from '../config.js';
import type { JobStore, PendingSwitch, VersionEntry } from './job-store.js';
import type { JobVersion } from './version.js';

export interface VersionSource {
  store: JobStore;
  /** True under `serve`, and false under `run`. */
  isService: boolean;
  loadVersion(entry: VersionEntry, deletions: Pick<JobConfig, 'fresh' | 'discard'>): Promise<JobVersion>;
}

export interface ChosenVersion extends Omit<PendingSwitch, 'readyWithinMs'> {
  version: JobVersion;
}

/** Stores a new version. `run` reuses the current one if nothing has changed. */
export async function versionToDeploy(
  { store, isService }: VersionSource,
  version: JobVersion,
): Promise<ChosenVersion> {
  const entry = !isService && store.isCurrent(version) ? store.current! : await store.add(version);
  const { fresh, discard } = version.config;
  return { version, entry, fresh, discard };
}

/** The version that the current one replaced. `withState` also restores the state from that moment. */
export async function versionToRollBackTo(
  source: VersionSource,
  name: string,
  withState: boolean,
): Promise<ChosenVersion> {
  const { current } = source.store;
  const entry = source.store.entry(current?.previous);
  if (!entry) throw new FreshetError(`"${name}" has no earlier version to go back to`);
  const restore = withState ? current!.savepoint : undefined;
  if (withState && restore === undefined)
    throw new FreshetError(`the state from before version ${current!.version} was not kept`);
  return { version: await source.loadVersion(entry, {}), entry, restore };
}

/** The pending version if there is one, and otherwise the current one. `loaded` spares reading it from the store. */
export async function versionToExecute(
  source: VersionSource,
  loaded: JobVersion | undefined,
  onNotUndone: (why: string) => void,
): Promise<JobVersion> {
  const { pending, undo } = source.store.record;
  const { entry = source.store.current!, fresh, discard, savepoint: take, restore } = pending ?? {};
  const version = loaded ?? (await source.loadVersion(entry, { fresh, discard }));
  return { ...version, config: { ...version.config, savepoints: { take, restore, undo, onNotUndone } } };
}
