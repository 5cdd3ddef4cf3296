// Turns the flags of `freshet run` into a job, and prints how it goes and how it ends.
import { messageOf } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import { createVersion } from '../../server/job/version.js';
import type { OutputLine } from '../../server/output-file.js';
import { runJob } from '../../server/run.js';
import { warnOfStrayRejections } from '../../server/stray-rejections.js';
import { readTopology } from '../../server/topology-file.js';
import { checkExitFiles, writeExitFiles } from '../../tools/exit-files.js';
import { stopOnClosedOutput } from '../output.js';
import { captureConsole, writeLine } from '../service-output.js';
import { stopOnSignal } from '../signals.js';
import { jobConfigFrom, serverConfigFrom } from './config.js';
import type { RunFlags } from './flags.js';
import { JobView, showFinalStatus } from './view.js';

export async function runInForeground(file: string, flags: RunFlags): Promise<void> {
  const log = stderrLogger(flags.logFormat);
  const { signal } = stopOnClosedOutput(stopOnSignal());
  warnOfStrayRejections(log);
  const version = createVersion(await readTopology(file, flags.topic), jobConfigFrom(flags, process.env));
  checkExitFiles(flags);

  await runJob(version, serverConfigFrom(flags, process.env, 'run'), {
    signal,
    durationMs: flags.duration && 1_000 * flags.duration,
    write: (line) => show(line, flags),
    onHosted(job, dashboardUrl) {
      captureConsole(job.print);
      new JobView(job, dashboardUrl, flags).follow();
    },
    onEnded({ failure, lastReport, hasRun }) {
      if (hasRun && lastReport) showFinalStatus(lastReport.status, flags);
      // The first error sets the exit status, and the job's own comes before that of any file.
      const errors = [
        ...(failure ? [failure.error] : []),
        ...(lastReport ? writeExitFiles(flags, lastReport) : []),
      ];
      for (const error of errors.slice(1)) log('error', messageOf(error));
      if (errors.length > 0) throw errors[0];
    },
  });
}

function show(line: OutputLine, { logFormat, json }: RunFlags): void {
  const { stream, message } = line;
  if (logFormat === 'json') writeLine('json', line);
  // With `--json`, standard output holds nothing but the status.
  else if (stream) process[json ? 'stderr' : stream].write(`${message}\n`);
  else writeLine('text', { ...line, topology: undefined });
}
