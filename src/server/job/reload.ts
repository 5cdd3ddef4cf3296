// `--watch`: builds a new version of a job when its source files change.
import { existsSync, statSync, unwatchFile, watchFile } from 'node:fs';
import { messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { readTopology } from '../topology-file.js';
import { createVersion, type JobVersion, withoutDeletions } from './version.js';

const POLL_MS = 250;

const changeTimeOf = (file: string): number | undefined =>
  existsSync(file) ? statSync(file).ctimeMs : undefined;

/** Polls, because editors save by replacing a file, which would end an `fs.watch`. */
function nextChange(files: readonly string[], signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      for (const file of files) unwatchFile(file, end);
      signal.removeEventListener('abort', end);
      resolve();
    };
    for (const file of files) watchFile(file, { interval: POLL_MS }, end);
    signal.addEventListener('abort', end);
  });
}

/** Resolves to the next saved version that is valid. An invalid version is logged and skipped. */
export async function nextSavedVersion(
  current: JobVersion,
  log: Logger,
  signal: AbortSignal,
): Promise<JobVersion | undefined> {
  const files = current.files.filter((file) => !file.includes('node_modules'));
  // A file may have been saved while `current` was being built, or while the version before it was draining.
  const isOutdated = [...(current.changedAt ?? [])].some(([file, time]) => changeTimeOf(file) !== time);
  let change = isOutdated ? undefined : nextChange(files, signal);
  for (await change; !signal.aborted; await change) {
    // Watching goes on during a build, in case this save is invalid and the next one mends it.
    change = nextChange(files, signal);
    try {
      const changedAt = new Map(files.map((file) => [file, changeTimeOf(file)]));
      const file = await readTopology(current.bundle.file);
      if (file.topology.name !== current.topology.name) throw new Error('a new name needs a new run');
      if (file.bundle.code === current.bundle.code) continue;
      const version = createVersion({ ...file, source: current.source }, withoutDeletions(current.config));
      return { ...version, changedAt };
    } catch (error) {
      log('error', `${messageOf(error)}; the version before goes on running`);
    }
  }
  return undefined;
}
