// Hosts jobs on one broker, one HTTP server and one set of nodes. `serve` hosts any number, and `run` exactly one.
import { randomBytes } from 'node:crypto';
import type { BrokerSettings } from '../api/context.js';
import { Serial } from '../platform/async.js';
import { pause, systemClock } from '../platform/clock.js';
import { ensure } from '../platform/collections.js';
import { asError, FreshetError, messageOf } from '../platform/errors.js';
import { lockFolder } from '../platform/lock.js';
import type { Logger } from '../platform/logger.js';
import { brokerIn, predecessorsOf } from './broker/folders.js';
import type { EmbeddedBroker } from './broker/server.js';
import type { Upload } from './commands.js';
import type { ServerConfig } from './config.js';
import { chooseJob, type JobFolder, meaningsOf, partsOfName, pathIn, serverFolderOf } from './job-folder.js';
import { expectedSources } from './job/expected-sources.js';
import { JobIndex } from './job/job-index.js';
import { type Job, READY_WITHIN_MS } from './job/job.js';
import { JobRegistry, type SharedServices } from './job/registry.js';
import { retryDelayMs } from './job/retry.js';
import { healthAfter, jobNameOf, type JobSummary, summaryOf } from './job/status.js';
import { createVersion, type JobVersion } from './job/version.js';
import { LocalNodes } from './nodes/local-nodes.js';
import type { Print } from './nodes/node-process.js';
import type { OutputLine } from './output-file.js';
import { announce } from './run-record.js';
import { openBroker, openHttpServer } from './services.js';
import { Election } from './standby/election.js';
import { describeBundle } from './user-code/describe.js';

/** How much of what a topology prints while it is checked is kept. */
const MAX_CHECK_LINES = 100;

export class JobManager implements SharedServices {
  readonly jobs: ReadonlyMap<string, Job>;
  /** Aborts when the process is asked to stop. */
  readonly stopRequest = new AbortController();
  /** Why the server has asked itself to stop, if it has. */
  failure: Error | undefined;
  /** False until the stored jobs have been taken up. */
  isOpen = false;
  /** The address of the HTTP server. */
  url = '';
  broker!: BrokerSettings;
  readonly log: Logger;
  embedded: EmbeddedBroker | undefined;
  /** Present where another server may share the store. */
  election: Election | undefined;
  nodes!: LocalNodes;
  readonly token = randomBytes(32).toString('base64url');
  private readonly registry: JobRegistry;
  private readonly index: JobIndex;
  /** The stored jobs that cannot be taken up yet, and why. */
  private readonly unavailable = new Map<string, Job['failure']>();
  /** By job: a queue, so that its deploys, rollbacks and removals run one at a time. */
  private readonly queues = new Map<string, Serial>();
  private readonly cleanUps: (() => unknown)[] = [];

  /** `only` is the first version of the one job of a `run`. */
  constructor(
    readonly config: ServerConfig,
    private readonly write: (line: OutputLine) => void,
    readonly only?: JobVersion,
  ) {
    this.registry = new JobRegistry(this, write);
    this.jobs = this.registry.jobs;
    this.index = new JobIndex(config.dataDir, config.checkpointsUrl);
    this.log = (level, message) => write({ time: new Date().toISOString(), level, message });
  }

  /** Starts the services. `serve` then resumes its jobs, and `run` hosts its job. Call `close` even if this fails. */
  async open(): Promise<void> {
    const { config, only, log, cleanUps, token } = this;
    const home = only?.folder ?? serverFolderOf(config.dataDir);
    if (only) this.registry.lock(home);
    else cleanUps.push(lockFolder(pathIn(home), 'a server'));
    cleanUps.push(() => this.registry.releaseLocks());

    const { broker, embedded } = await openBroker(config.broker, {
      folder: brokerIn(home).folder,
      only: only && {
        job: home.name,
        sources: expectedSources(only, () => this.jobs.get(home.name)?.status()),
      },
      predecessors: predecessorsOf(home),
      log,
    });
    [this.broker, this.embedded] = [broker, embedded];
    cleanUps.push(() => embedded?.close());

    const { dataDir, clusterKey, nodeCount } = config;
    const mode = !only ? 'shared' : nodeCount === 1 ? 'in-process' : 'dedicated';
    const print: Print = (message, stream) =>
      this.write({ time: new Date().toISOString(), level: 'info', message, stream });
    this.nodes = new LocalNodes({ server: config, broker, log, print, dataDir, clusterKey, mode });
    cleanUps.push(() => this.nodes.close());

    const http = await openHttpServer(config.dashboard, { manager: this, token, log });
    this.url = http.url;
    cleanUps.push(() => http.close());

    if (only) await this.host(home, only.config.fresh);
    else {
      const publish = (): (() => void) =>
        announce(home, token, { broker: broker.urls, http: http.url, inputs: [], standby: this.standby });
      this.election = this.createElection(() => this.isOpen && publish());
      await (this.election?.open() ?? this.resumeAll());
      cleanUps.push(publish());
    }
    this.isOpen = true;
  }

  /** Says that this server is a standby, and names its leader, while it is one. */
  get standby(): string | undefined {
    return this.election?.standby;
  }

  /** Drains and stops every job, and then the services. */
  async close(): Promise<void> {
    this.stopRequest.abort();
    await this.closeJobs();
    await this.election?.close();
    for (const cleanUp of this.cleanUps.splice(0).reverse()) await cleanUp();
  }

  find(asked: string): Job | undefined {
    return meaningsOf(asked).flatMap((name) => this.jobs.get(name) ?? [])[0];
  }

  list(): JobSummary[] {
    if (this.standby) return this.election!.list();
    const unavailable = [...this.unavailable].map(([name, failure]): JobSummary => {
      return { ...partsOfName(name), version: null, state: 'failed', health: healthAfter(failure) };
    });
    const all = [...[...this.jobs.values()].map((job) => job.status()), ...unavailable];
    return all.map(summaryOf).sort((a, b) => (jobNameOf(a) < jobNameOf(b) ? -1 : 1));
  }

  /** Checks an uploaded topology, and switches its job to it. Resolves once it is ready. */
  async deploy({ source, bundle, settings, fresh, discard, readyWithinMs }: Upload): Promise<JobSummary> {
    this.assertIsServer('deploy to');
    // The topology's name, and so its log, is known only once the check has passed.
    const printed: Parameters<Print>[] = [];
    const print: Print = (...line) => void (printed.length < MAX_CHECK_LINES && printed.push(line));
    const { signal } = this.stopRequest;
    const described = await describeBundle(bundle, { ...settings, signal, print }).catch((error: unknown) => {
      if (printed.length === 0) throw error;
      throw new FreshetError(
        [messageOf(error), 'It had printed:', ...printed.map(([line]) => line)].join('\n'),
      );
    });
    const file = { source, files: [], ...described };
    const version = createVersion(file, { ...this.registry.jobConfig(settings), fresh, discard });
    return this.hostAndApply(version.folder, fresh, (job) => {
      for (const line of printed) job.print(...line);
      return job.deploy(version, readyWithinMs ?? READY_WITHIN_MS);
    });
  }

  rollback(job: Job, { withState, readyWithinMs }: { withState: boolean; readyWithinMs?: number }) {
    return this.enqueue(job.folder, async () => {
      await job.rollback(withState, readyWithinMs);
      return summaryOf(job.status());
    });
  }

  /** Also takes up a job that has been removed, or that only `run` has run. */
  async start(name: string | undefined): Promise<JobSummary> {
    this.assertIsServer('start a topology in');
    return this.hostAndApply(await this.folderOf(name), false, (job) => job.start());
  }

  /** Stops hosting a job. Its data and versions stay, unless `deleteData` is set. */
  async remove(
    name: string | undefined,
    { deleteData }: { deleteData: boolean },
  ): Promise<{ topology: string; warnings: string[] }> {
    this.assertIsServer('remove a topology from');
    const folder = await this.folderOf(name);
    return this.enqueue(folder, async () => {
      const job = await this.host(folder);
      const mayBeRemote = !!this.config.clusterKey;
      const { wanted } = job.store.record;
      // Only a coordinator can withdraw the job from remote nodes.
      if (mayBeRemote && wanted === 'stopped')
        await job.start().catch((error: unknown) => job.log('warn', messageOf(error)));
      const isUnreached = mayBeRemote && !job.execution && (deleteData || wanted !== undefined);
      const [timeline, since] = [job.execution?.coordinator.timeline, systemClock.now()];
      await job.close({ removed: true, deleteData });
      await this.index.delete(folder).finally(() => this.registry.unhostForGood(folder));
      const warnings = [
        ...(isUnreached ? ['it was not running, so remote nodes keep whatever they have of it'] : []),
        ...(timeline?.events ?? []).flatMap(({ kind, time, message }) =>
          kind === 'warning' && time >= since ? message : [],
        ),
        ...(deleteData ? await this.registry.deleteData(folder) : []),
      ];
      return { topology: folder.name, warnings };
    });
  }

  private createElection(onChange: () => void): Election | undefined {
    const { config, jobs, log, stopRequest } = this;
    const { checkpointsUrl } = config;
    if (checkpointsUrl === undefined) return undefined;
    return new Election({
      config: { ...config, checkpointsUrl },
      jobs,
      log,
      signal: stopRequest.signal,
      onChange,
      onLead: () => this.resumeAll(),
      onLoss: () => this.dropJobs(),
      onUnfit: (error) => {
        this.failure = asError(error);
        stopRequest.abort();
      },
    });
  }

  private async resumeAll(): Promise<void> {
    await Promise.all((await this.index.list()).map((folder) => this.resume(folder)));
    await this.releaseUnhostedSessions();
  }

  private async closeJobs(): Promise<void> {
    const warn = (error: unknown): void => this.log('error', messageOf(error));
    await Promise.all([...this.jobs.values()].map((job) => job.close().catch(warn)));
  }

  /** Closes the jobs twice: the first time ends the commands that wait for them, and such a command may yet host a job. */
  private async dropJobs(): Promise<void> {
    await this.closeJobs();
    await Promise.all([...this.queues.values()].map((queue) => queue.run(() => {})));
    await this.closeJobs();
    for (const { folder } of this.jobs.values()) this.registry.unhost(folder);
    this.unavailable.clear();
  }

  private assertIsServer(action: string): void {
    if (this.only) throw new FreshetError(`you cannot ${action} a \`freshet run\`: use \`freshet serve\``);
  }

  private async folderOf(asked: string | undefined): Promise<JobFolder> {
    const hosted = [...this.jobs.values()].map(({ folder }) => folder);
    const isHosted = asked === undefined ? hosted.length > 0 : this.find(asked);
    return chooseJob(isHosted ? hosted : await this.index.list(), asked, this.config.dataDir);
  }

  private enqueue<T>({ name }: JobFolder, action: () => Promise<T>): Promise<T> {
    return ensure(this.queues, name, () => new Serial()).run(action);
  }

  private async host(folder: JobFolder, fresh?: boolean): Promise<Job> {
    const job = this.jobs.get(folder.name) ?? (await this.registry.host(folder, fresh));
    this.unavailable.delete(folder.name);
    return job;
  }

  /** Hosts the job if need be, and acts on it. If it was not deployed before and does not run now, it is unhosted again. */
  private hostAndApply(
    folder: JobFolder,
    fresh: boolean | undefined,
    action: (job: Job) => Promise<unknown>,
  ) {
    return this.enqueue(folder, async () => {
      const job = await this.host(folder, fresh);
      const wasDeployed = !!job.store.record.wanted;
      try {
        await this.index.add(folder);
        await action(job);
        return summaryOf(job.status());
      } finally {
        if (!wasDeployed && job.store.record.wanted !== 'running')
          await job.close({ removed: true }).finally(() => this.registry.unhostForGood(folder));
      }
    });
  }

  /** Resolves after the first attempt. A job whose folder or store is out of reach is tried again with backoff. */
  private async resume(folder: JobFolder, failures = 0): Promise<void> {
    const { signal } = this.stopRequest;
    try {
      await this.enqueue(folder, async () => {
        const isDue = !signal.aborted && !this.standby && !this.jobs.has(folder.name);
        if (isDue && (await this.index.isDeployed(folder))) {
          this.election?.assertMayHost(folder.name);
          await (await this.host(folder)).resume();
        }
        this.unavailable.delete(folder.name);
      });
    } catch (error) {
      if (failures === 0) this.log('error', `"${folder.name}" cannot start yet: ${messageOf(error)}`);
      const since = this.unavailable.get(folder.name)?.since ?? systemClock.now();
      this.unavailable.set(folder.name, { error, since });
      const waitMs = retryDelayMs(failures + 1);
      void pause(systemClock, waitMs, signal).then(() => this.resume(folder, failures + 1));
    }
  }

  /** The broker opens before the deployed jobs are known, so it takes every job's sessions. This gives back the others'. */
  private async releaseUnhostedSessions(): Promise<void> {
    for (const name of this.embedded?.jobs() ?? []) {
      const folder = { ...serverFolderOf(this.config.dataDir), name };
      await this.enqueue(
        folder,
        async () => this.jobs.has(name) || this.unavailable.has(name) || this.registry.unhostForGood(folder),
      );
    }
  }
}
