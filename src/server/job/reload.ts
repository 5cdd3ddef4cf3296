// `--watch`: builds a new version of a job when its source files change.
import { changeTimeOf } from '../../platform/change-time.js';
import { pause, systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import { readTopology } from '../topology-file.js';
import type { Job } from './job.js';
import { createVersion, type JobVersion, withoutDeletions } from './version.js';

/** Files are polled, because editors save by replacing a file, which would end an `fs.watch`. */
const POLL_MS = 250;

/** Deploys each saved version, even while the one before it is still starting, until `signal` aborts. */
export async function deployOnSave(job: Job, first: JobVersion, signal: AbortSignal): Promise<void> {
  for (
    let saved = await nextSavedVersion(first, job.log, signal);
    saved;
    saved = await nextSavedVersion(saved, job.log, signal)
  ) {
    if (signal.aborted || saved.bundle.code === job.execution?.version.bundle.code) continue;
    job.log('info', `${saved.source} has changed: deploying it again`);
    // The job reports a version that fails.
    job.deploy(saved).catch(() => {});
  }
}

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
      return createVersion({ ...file, source: current.source }, withoutDeletions(current.config));
    } catch (error) {
      log('error', `${messageOf(error)}; the version before goes on running`);
    }
  }
  return undefined;
}
