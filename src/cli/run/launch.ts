// The life of `freshet run`, from the lock to the summary.
import { join } from 'node:path';
import { systemClock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { type Logger, stderrLogger } from '../../platform/logger.js';
import type { Status } from '../../protocol/status.js';
import { lockFolder } from '../../platform/lock.js';
import { offerControl } from '../control.js';
import { stopOnClosedOutput } from '../output.js';
import { writeRunRecord } from '../../server/run-record.js';
import { stopOnSignal } from '../signals.js';
import { warnOfStrayRejections } from '../stray-rejections.js';
import { readTopology } from '../topology-file.js';
import { followCheckpoints } from './checkpoint-store.js';
import { checkExitFiles, writeExitFiles } from './exit-files.js';
import { expectedSources } from './expected-sources.js';
import type { RunFlags } from './flags.js';
import { type Findings, Run } from './run.js';
import { openBroker, openDashboard } from './services.js';
import { type Setting, settingFor } from './setting.js';
import { View } from './view.js';
import { nextVersion, restored } from './watch.js';

/** With `--duration`, how much longer than that a run may take to become ready. */
const START_ALLOWANCE_MS = 30_000;

/** How one version of the topology ended: with the version that replaces it, with none, or with a fault. */
interface Ending extends Findings {
  outcome: PromiseSettledResult<Setting | undefined>;
}

export async function launch(file: string, flags: RunFlags): Promise<void> {
  const log = stderrLogger(flags.logFormat);
  const stop = stopOnClosedOutput(stopOnSignal());
  warnOfStrayRejections(log);
  const setting = settingFor(await readTopology(file), flags);
  const { dataDir, name, topology } = setting;
  checkExitFiles(flags);

  const cleanUps: (() => unknown)[] = [lockFolder(join(dataDir, name), `"${topology.name}"`)];
  try {
    await followCheckpoints(setting, flags, (message) => log('warn', message));
    const status = (): Status => run.coordinator.status();
    const { broker, server } = await openBroker(setting, log, status);
    cleanUps.push(() => server?.close());
    let run: Run = new Run(setting, broker, log);
    const control = offerControl(setting, () => run.coordinator.commands);
    cleanUps.push(() => control.close());
    const dashboard = await openDashboard(flags, log, status, control);
    cleanUps.push(() => dashboard.close());
    const { inputs, simulated } = status();
    const record = { pid: process.pid, broker: broker.urls, http: dashboard.url, inputs, simulated };
    cleanUps.push(writeRunRecord(dataDir, topology.name, record));

    const view = new View(flags, status);
    const limit = limitDuration(flags, (message) => run.coordinator.fault(message), stop);
    cleanUps.push(limit.cancel);
    let lastReady: Setting | undefined;
    const onReady = (): void => {
      if (!lastReady) limit.start();
      lastReady = run.setting;
      server?.checkSources();
      view.showStart(dashboard.url, run.setting.topology);
    };
    const successorOf = ({ outcome }: Ending): Setting | undefined => {
      if (outcome.status === 'fulfilled') {
        if (outcome.value) log('info', `${file} has changed: deploying it again`);
        return outcome.value;
      }
      if (!lastReady || lastReady.bundle === run.setting.bundle) return undefined;
      log('error', `${messageOf(outcome.reason)}; going back to the version before`);
      return restored(lastReady, run.setting);
    };

    for (;;) {
      run.coordinator.holdUp = server?.holdUp;
      const ending = await serve(run, view, onReady, log, stop.signal);
      const next = stop.signal.aborted ? undefined : successorOf(ending);
      if (!next) {
        if (lastReady) view.showEnd(ending.status);
        return conclude(ending, flags, log);
      }
      run = new Run(next, broker, log, true);
      server?.expect(expectedSources(next, status));
    }
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}

/** The duration counts from `start`, when a version is first ready. */
function limitDuration(
  { duration }: RunFlags,
  fault: (message: string) => void,
  stop: AbortController,
): Record<'start' | 'cancel', () => void> {
  if (duration === undefined) return { start() {}, cancel() {} };
  const allowedMs = 1_000 * duration + START_ALLOWANCE_MS;
  let cancel = systemClock.after(allowedMs, () =>
    fault(`the run was not ready after ${allowedMs / 1_000} s`),
  );
  return {
    start() {
      cancel();
      cancel = systemClock.after(1_000 * duration, () => stop.abort());
    },
    cancel: () => cancel(),
  };
}

/** Throws the run's own fault before that of any file. */
function conclude(ending: Ending, flags: RunFlags, log: Logger): void {
  const errors: unknown[] = writeExitFiles(flags, ending);
  if (ending.outcome.status === 'rejected') errors.unshift(ending.outcome.reason);
  for (const error of errors.slice(1)) log('error', messageOf(error));
  if (errors.length > 0) throw errors[0];
}

/** Runs one version of the topology to its end. */
async function serve(
  run: Run,
  view: View,
  onReady: () => void,
  log: Logger,
  stop: AbortSignal,
): Promise<Ending> {
  const { flags } = run.setting;
  const over = new AbortController();
  const stopped = new Promise<undefined>((resolve) => {
    if (stop.aborted) resolve(undefined);
    stop.addEventListener('abort', () => resolve(undefined), { signal: over.signal });
  });
  const replacement = flags.watch ? nextVersion(run.setting, log, over.signal) : stopped;
  const failure = run.start().then(() => {
    if (!over.signal.aborted) onReady();
    return run.coordinator.failure;
  });

  const [outcome] = await Promise.allSettled([
    Promise.race([stopped, replacement, failure, run.coordinator.failure]),
  ]);
  over.abort();
  view.pause();
  return { outcome, ...(await run.stop({ drain: outcome.status === 'fulfilled' })) };
}
