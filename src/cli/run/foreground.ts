// `freshet run`: a job manager with one job, in the foreground.
import { addAbortListener } from 'node:events';
import { messageOf } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import { JobManager } from '../../server/job-manager.js';
import { createVersion } from '../../server/job/version.js';
import { warnOfStrayRejections } from '../../server/stray-rejections.js';
import { readTopology } from '../../server/topology-file.js';
import { checkExitFiles, writeExitFiles } from '../../tools/exit-files.js';
import { stopOnClosedOutput } from '../output.js';
import { stopOnSignal } from '../signals.js';
import { jobConfigFrom, serverConfigFrom } from './config.js';
import type { RunFlags } from './flags.js';
import { JobView } from './view.js';

export async function runInForeground(file: string, flags: RunFlags): Promise<void> {
  const log = stderrLogger(flags.logFormat);
  const stop = stopOnClosedOutput(stopOnSignal());
  warnOfStrayRejections(log);
  const version = createVersion(await readTopology(file, flags.topic), jobConfigFrom(flags, process.env));
  checkExitFiles(flags);

  const manager = new JobManager(serverConfigFrom(flags, process.env), log);
  try {
    const { job, dashboardUrl } = await manager.submit(version);
    const view = new JobView(job, dashboardUrl, flags);
    addAbortListener(stop.signal, () => job.stop());
    const result = await job.run();
    if (result.hasRun) view.showSummary(result.status);

    // The first error sets the exit status, and the job's own comes before that of any file.
    const errors = [...(job.state === 'failed' ? [result.error] : []), ...writeExitFiles(flags, result)];
    for (const error of errors.slice(1)) log('error', messageOf(error));
    if (errors.length > 0) throw errors[0];
  } finally {
    await manager.close();
  }
}
