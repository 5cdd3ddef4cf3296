// `--watch`: builds a new version of a job when its source files change.
import { changeTimeOf } from '../../platform/change-time.js';
import { pause, systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { readTopology } from '../topology-file.js';
import { createVersion, type JobVersion, withoutDeletions } from './version.js';

/** Files are polled, because editors save by replacing a file, which would end an `fs.watch`. */
const POLL_MS = 250;

/** Resolves to the next saved version that is valid. An invalid version is logged and skipped. */
export async function nextSavedVersion(
  current: JobVersion,
  log: Logger,
  signal: AbortSignal,
): Promise<JobVersion | undefined> {
  const files = current.files.filter((file) => !file.includes('node_modules'));
  // Times from the build show a save made while `current` was starting, or the version before it was draining.
  let seen = files.map((file) => current.changedAt?.get(file) ?? changeTimeOf(file));
  for (; !signal.aborted; await pause(systemClock, POLL_MS, signal)) {
    const times = files.map(changeTimeOf);
    if (times.every((time, index) => time === seen[index])) continue;
    seen = times;
    try {
      const file = await readTopology(current.bundle.file, current.config.topicOverride);
      if (file.topology.name !== current.topology.name) throw new Error('a new name needs a new run');
      if (file.bundle.code === current.bundle.code) continue;
      return createVersion({ ...file, source: current.source }, withoutDeletions(current.config));
    } catch (error) {
      log('error', `${messageOf(error)}; the version before goes on running`);
    }
  }
  return undefined;
}
