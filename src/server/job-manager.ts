import { systemClock } from '../platform/clock.js';
import { lockFolder } from '../platform/lock.js';
import type { Logger } from '../platform/logger.js';
import type { Status } from '../protocol/status.js';
import { offerCommands } from './commands.js';
import type { ServerConfig } from './config.js';
import { pathIn } from './job-folder.js';
import { recordCheckpointLocation } from './job/checkpoint-location.js';
import { Execution } from './job/execution.js';
import { expectedSources } from './job/expected-sources.js';
import { Job } from './job/job.js';
import { nextSavedVersion } from './job/reload.js';
import type { JobVersion } from './job/version.js';
import { LocalNodes } from './nodes/local-nodes.js';
import { writeRunRecord } from './run-record.js';
import { openBroker, openDashboard } from './services.js';

/** A job with a duration fails if it is not ready after that duration plus this allowance. */
const START_ALLOWANCE_MS = 30_000;

/** Owns a job and everything that outlasts the job's versions: its folder's lock, the broker and the dashboard. */
export class JobManager {
  private readonly cleanUps: (() => unknown)[] = [];

  constructor(
    private readonly config: ServerConfig,
    private readonly log: Logger,
  ) {}

  /** Starts the services, and returns a job that is ready to `run`. Call `close` even if this fails. */
  async submit(first: JobVersion): Promise<{ job: Job; dashboardUrl: string }> {
    const { config, log, cleanUps } = this;
    const { folder, topology } = first;
    const { watch, durationMs } = first.config;
    const status = (): Status => job.execution.coordinator.status();

    cleanUps.push(lockFolder(pathIn(folder), `"${topology.name}"`));
    await recordCheckpointLocation(first, (message) => log('warn', message));
    const { broker, embedded } = await openBroker(config.broker, {
      folder: pathIn(folder, 'broker'),
      sources: expectedSources(first, status),
      log,
    });
    cleanUps.push(() => embedded?.close());

    const nodes = new LocalNodes({
      ...{ server: config, broker, log, dataDir: folder.dataDir, clusterKey: first.config.clusterKey },
      mode: first.config.nodeCount === 1 ? 'in-process' : 'dedicated',
    });
    cleanUps.push(() => nodes.close());

    const job: Job = new Job(first, {
      createExecution(version, isRedeployment) {
        const execution = new Execution(version, { server: config, broker, nodes, log, isRedeployment });
        execution.coordinator.holdUp = embedded?.holdUp;
        if (isRedeployment) embedded?.expect(expectedSources(version, status));
        return execution;
      },
      nextVersion: watch ? (current, signal) => nextSavedVersion(current, log, signal) : undefined,
      log,
    });
    job.on('state', (state) => state === 'running' && embedded?.checkSources());

    const control = offerCommands(folder, () => job.execution.coordinator.commands);
    cleanUps.push(() => control.close());
    const dashboard = await openDashboard(config.dashboard, { status, control, log });
    cleanUps.push(() => dashboard.close());

    const { inputs, simulated } = status();
    const record = { pid: process.pid, broker: broker.urls, http: dashboard.url, inputs, simulated };
    cleanUps.push(writeRunRecord(folder.dataDir, topology.name, record));
    if (durationMs !== undefined) cleanUps.push(limitDuration(job, durationMs));
    return { job, dashboardUrl: dashboard.url };
  }

  async close(): Promise<void> {
    for (const cleanUp of this.cleanUps.splice(0).reverse()) await cleanUp();
  }
}

/** Stops the job `durationMs` after it is first ready. Returns a function that cancels the limit. */
function limitDuration(job: Job, durationMs: number): () => void {
  const allowedMs = durationMs + START_ALLOWANCE_MS;
  let cancel = systemClock.after(allowedMs, () =>
    job.execution.coordinator.fault(`the run was not ready after ${allowedMs / 1_000} s`),
  );
  job.on('state', function onState(state) {
    if (state !== 'running') return;
    job.off('state', onState);
    cancel();
    cancel = systemClock.after(durationMs, () => job.stop());
  });
  return () => cancel();
}
