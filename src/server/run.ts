// `freshet run`: a job manager with one job, which ends when that job does.
import { addAbortListener } from 'node:events';
import { systemClock } from '../platform/clock.js';
import type { ServerConfig } from './config.js';
import { JobManager } from './job-manager.js';
import type { Job } from './job/job.js';
import { deployOnSave } from './job/reload.js';
import { hasEnded } from './job/state.js';
import type { JobVersion } from './job/version.js';
import type { OutputLine } from './output-file.js';

/** A job with a duration fails if it is not ready after that duration plus this allowance. */
const START_ALLOWANCE_MS = 30_000;

export interface RunOptions {
  signal: AbortSignal;
  /** Stops the job this long after it was first ready. */
  durationMs?: number;
  write: (line: OutputLine) => void;
  /** Called before the job starts. */
  onHosted: (job: Job, dashboardUrl: string) => void;
  /** Called when the job has stopped or failed, while its folder is still locked. */
  onEnded: (job: Job) => void;
}

export async function runJob(version: JobVersion, config: ServerConfig, options: RunOptions): Promise<void> {
  const manager = new JobManager(config, options.write, version);
  const { stopRequest } = manager;
  addAbortListener(options.signal, () => stopRequest.abort());
  try {
    await manager.open();
    const job = manager.jobs.get(version.folder.name)!;
    options.onHosted(job, manager.url);
    const ended = new Promise<void>((resolve) => job.on('state', (state) => hasEnded(state) && resolve()));
    const deployed = job.deploy(version).catch((error: unknown) => {
      // Once the job has begun, it reports its own failure.
      if (job.state === 'stopped' && !job.lastReport) throw error;
    });
    addAbortListener(stopRequest.signal, () => void job.close());
    if (version.config.watch) void deployOnSave(job, version, stopRequest.signal);
    if (options.durationMs !== undefined) limitDuration(job, options.durationMs, stopRequest);
    await Promise.all([ended, deployed]);
    options.onEnded(job);
  } finally {
    await manager.close();
  }
}

function limitDuration(job: Job, durationMs: number, stop: AbortController): void {
  const allowedMs = durationMs + START_ALLOWANCE_MS;
  let cancel = systemClock.after(allowedMs, () =>
    job.execution?.coordinator.fault(`the run was not ready after ${allowedMs / 1_000} s`),
  );
  job.on('state', function onState(state) {
    if (state !== 'running') return;
    job.off('state', onState);
    cancel();
    cancel = systemClock.after(durationMs, () => stop.abort());
  });
  addAbortListener(stop.signal, () => cancel());
}
