// `freshet run`: a job manager with one job, in the foreground.
import { addAbortListener } from 'node:events';
import { systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import { JobManager } from '../../server/job-manager.js';
import type { Job } from '../../server/job/job.js';
import { deployOnSave } from '../../server/job/reload.js';
import { createVersion } from '../../server/job/version.js';
import type { OutputLine } from '../../server/output-file.js';
import { warnOfStrayRejections } from '../../server/stray-rejections.js';
import { readTopology } from '../../server/topology-file.js';
import { checkExitFiles, writeExitFiles } from '../../tools/exit-files.js';
import { stopOnClosedOutput } from '../output.js';
import { captureConsole, writeLine } from '../service-output.js';
import { stopOnSignal } from '../signals.js';
import { jobConfigFrom, serverConfigFrom } from './config.js';
import type { RunFlags } from './flags.js';
import { JobView } from './view.js';

/** A job with a duration fails if it is not ready after that duration plus this allowance. */
const START_ALLOWANCE_MS = 30_000;

export async function runInForeground(file: string, flags: RunFlags): Promise<void> {
  const log = stderrLogger(flags.logFormat);
  const stop = stopOnClosedOutput(stopOnSignal());
  warnOfStrayRejections(log);
  const version = createVersion(await readTopology(file, flags.topic), jobConfigFrom(flags, process.env));
  checkExitFiles(flags);

  const config = serverConfigFrom(flags, process.env, 'run');
  const manager = new JobManager(config, (line) => show(line, flags), version);
  const { stopRequest } = manager;
  addAbortListener(stop.signal, () => stopRequest.abort());
  try {
    await manager.open();
    const job = manager.jobs.get(version.folder.name)!;
    captureConsole(job.print);
    const view = new JobView(job, manager.url, flags);
    const ended = job.whenEnded();
    const deployed = job.deploy(version).catch((error: unknown) => {
      // Once the job has begun, it reports its own failure.
      if (job.state === 'stopped' && !job.lastReport) throw error;
    });
    addAbortListener(stopRequest.signal, () => void job.close());
    if (flags.watch) void deployOnSave(job, version, stopRequest.signal);
    if (flags.duration !== undefined) limitDuration(job, 1_000 * flags.duration, stopRequest);
    await Promise.all([ended, deployed]);

    const { failure, lastReport, hasRun } = job;
    if (hasRun && lastReport) view.showSummary(lastReport.status);
    // The first error sets the exit status, and the job's own comes before that of any file.
    const errors = [
      ...(failure ? [failure.error] : []),
      ...(lastReport ? writeExitFiles(flags, lastReport) : []),
    ];
    for (const error of errors.slice(1)) log('error', messageOf(error));
    if (errors.length > 0) throw errors[0];
  } finally {
    await manager.close();
  }
}

function show(line: OutputLine, { logFormat, json }: RunFlags): void {
  const { stream, message } = line;
  if (logFormat === 'json') writeLine('json', line);
  // With `--json`, standard output holds nothing but the status.
  else if (stream) process[json ? 'stderr' : stream].write(`${message}\n`);
  else writeLine('text', { ...line, topology: undefined });
}

/** Aborts `stop` when `durationMs` have passed since the job was first ready. */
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
