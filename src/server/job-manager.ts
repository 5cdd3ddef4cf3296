// Hosts jobs on one broker, one HTTP server and one set of nodes. `serve` hosts any number, and `run` exactly one.
import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import type { BrokerSettings } from '../api/context.js';
import { guardedStore } from '../coordinator/lease-guards.js';
import { Serial } from '../platform/async.js';
import { backoffMs, pause, systemClock } from '../platform/clock.js';
import { ensure } from '../platform/collections.js';
import { asError, FreshetError, messageOf } from '../platform/errors.js';
import { lockFolder } from '../platform/lock.js';
import type { Logger } from '../platform/logger.js';
import type { BlobStore } from '../stores/blob-store.js';
import { brokerIn, predecessorsOf } from './broker/folders.js';
import type { EmbeddedBroker } from './broker/server.js';
import type { Upload } from './commands.js';
import type { JobConfig, JobSettings, ServerConfig } from './config.js';
import { chooseJob, type JobFolder, meaningsOf, partsOfName, pathIn, serverFolderOf } from './job-folder.js';
import { openCheckpoints, recordCheckpointLocation } from './job/checkpoint-location.js';
import { Execution } from './job/execution.js';
import { expectedSources } from './job/expected-sources.js';
import { JobIndex } from './job/job-index.js';
import { JobStore } from './job/job-store.js';
import { Job, READY_WITHIN_MS, RETRY_MS } from './job/job.js';
import { LockedFolder } from './job/locked-folder.js';
import { healthAfter, jobNameOf, type JobSummary, summaryOf } from './job/status.js';
import { createVersion, type JobVersion, withoutDeletions } from './job/version.js';
import { LocalNodes } from './nodes/local-nodes.js';
import type { Print } from './nodes/node-process.js';
import type { OutputLine } from './output-file.js';
import { announce } from './run-record.js';
import { openBroker, openHttpServer } from './services.js';
import { Election } from './standby/election.js';
import { describeBundle } from './user-code/describe.js';

export class JobManager {
  readonly jobs = new Map<string, Job>();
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
  private embedded: EmbeddedBroker | undefined;
  /** Present where another server may share the store. */
  private election: Election | undefined;
  private nodes!: LocalNodes;
  private readonly token = randomBytes(32).toString('base64url');
  private readonly index: JobIndex;
  /** The stored jobs that cannot be taken up yet, and why. */
  private readonly unavailable = new Map<string, Job['failure']>();
  /** By job: a queue, so that deploys, rollbacks and removals take turns. */
  private readonly queues = new Map<string, Serial>();
  private readonly locks = new Map<string, LockedFolder>();
  private readonly cleanUps: (() => unknown)[] = [];

  /** `only` is the first version of the one job of a `run`. */
  constructor(
    readonly config: ServerConfig,
    private readonly write: (line: OutputLine) => void,
    readonly only?: JobVersion,
  ) {
    this.index = new JobIndex(config.dataDir, config.checkpointsUrl);
    this.log = (level, message) => write({ time: new Date().toISOString(), level, message });
  }

  /** Starts the services. `serve` then resumes its jobs, and `run` hosts its job. Call `close` even if this fails. */
  async open(): Promise<void> {
    const { config, only, log, cleanUps, token } = this;
    const home = only?.folder ?? serverFolderOf(config.dataDir);
    if (only) this.lock(home);
    else cleanUps.push(lockFolder(pathIn(home), 'a server'));
    cleanUps.push(() => this.locks.forEach((locked) => locked.release()));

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
    const described = await describeBundle(bundle, { ...settings, signal: this.stopRequest.signal });
    const file = { source, files: [], ...described };
    const version = createVersion(file, { ...this.jobConfig(settings), fresh, discard });
    return this.change(version.folder, fresh, (job) => job.deploy(version, readyWithinMs ?? READY_WITHIN_MS));
  }

  rollback(job: Job, { withState, readyWithinMs }: { withState: boolean; readyWithinMs?: number }) {
    return this.inTurn(job.folder, async () => {
      await job.rollback(withState, readyWithinMs);
      return summaryOf(job.status());
    });
  }

  /** Also takes up a job that has been removed, or that only `run` has run. */
  async start(name: string | undefined): Promise<JobSummary> {
    this.assertIsServer('start a topology in');
    return this.change(await this.folderOf(name), false, (job) => job.start());
  }

  /** Stops hosting a job. Its data and versions stay, unless `deleteData` is set. */
  async remove(
    name: string | undefined,
    { deleteData }: { deleteData: boolean },
  ): Promise<{ topology: string }> {
    this.assertIsServer('remove a topology from');
    const folder = await this.folderOf(name);
    return this.inTurn(folder, async () => {
      const job = this.jobs.get(folder.name) ?? (await this.host(folder));
      // Only a coordinator can withdraw the job from remote nodes.
      if (this.config.clusterKey && job.store.record.wanted === 'stopped')
        await job.start().catch((error: unknown) => job.log('warn', messageOf(error)));
      await job.close({ removed: true });
      await this.index.delete(folder).finally(() => this.letGo(folder));
      if (deleteData) await this.deleteData(folder);
      return { topology: folder.name };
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

  /** Closing a job ends the commands that wait for it. One that was under way may still have hosted another. */
  private async dropJobs(): Promise<void> {
    await this.closeJobs();
    await Promise.all([...this.queues.values()].map((queue) => queue.run(() => {})));
    await this.closeJobs();
    for (const { folder } of this.jobs.values()) this.unhost(folder);
    this.unavailable.clear();
  }

  /** A job's store, which takes no writes while this server's lease has lapsed. */
  private storeOf(folder: JobFolder): BlobStore {
    const blobs = openCheckpoints(folder, this.config.checkpointsUrl);
    const lease = this.election?.lease;
    return lease ? guardedStore(blobs, lease, systemClock) : blobs;
  }

  private assertIsServer(action: string): void {
    if (this.only) throw new FreshetError(`you cannot ${action} a \`freshet run\`: use \`freshet serve\``);
  }

  private async folderOf(asked: string | undefined): Promise<JobFolder> {
    const hosted = [...this.jobs.values()].map(({ folder }) => folder);
    const isHosted = asked === undefined ? hosted.length > 0 : this.find(asked);
    return chooseJob(isHosted ? hosted : await this.index.list(), asked, this.config.dataDir);
  }

  private inTurn<T>({ name }: JobFolder, action: () => Promise<T>): Promise<T> {
    return ensure(this.queues, name, () => new Serial()).run(action);
  }

  /** Hosts the job if need be, and acts on it. A job that is not wanted afterwards is let go. */
  private change(folder: JobFolder, fresh: boolean | undefined, action: (job: Job) => Promise<unknown>) {
    return this.inTurn(folder, async () => {
      const job = this.jobs.get(folder.name) ?? (await this.host(folder, fresh));
      const wasDeployed = !!job.store.record.wanted;
      try {
        await this.index.add(folder);
        await action(job);
        return summaryOf(job.status());
      } finally {
        if (!wasDeployed && job.store.record.wanted !== 'running')
          await job.close({ removed: true }).finally(() => this.letGo(folder));
      }
    });
  }

  /** Resolves after the first attempt. A job whose folder or store is out of reach is tried again with backoff. */
  private async resume(folder: JobFolder, failures = 0): Promise<void> {
    const { signal } = this.stopRequest;
    try {
      await this.inTurn(folder, async () => {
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
      const waitMs = backoffMs(failures + 1, RETRY_MS.first, RETRY_MS.max);
      void pause(systemClock, waitMs, signal).then(() => this.resume(folder, failures + 1));
    }
  }

  private lock(folder: JobFolder): LockedFolder {
    return ensure(this.locks, folder.name, () => new LockedFolder(folder, this.write));
  }

  /** Locks a job's folder and opens its store. The job is not started. */
  private async host(folder: JobFolder, fresh = false): Promise<Job> {
    const { config, only } = this;
    if (this.standby) throw new FreshetError(this.standby);
    this.election?.untie(folder.name);
    const locked = this.lock(folder);
    const { log, print, history } = locked;
    const publish = (inputs: string[]): void => {
      const http = only ? this.url : `${this.url}/topologies/${encodeURIComponent(folder.name)}`;
      locked.announce(this.token, { broker: this.broker.urls, http, inputs });
    };

    try {
      const { checkpointsUrl } = config;
      const warn = (message: string): void => log('warn', message);
      await recordCheckpointLocation(folder, { checkpointsUrl, fresh }, warn);
      const store = await JobStore.open(this.storeOf(folder), warn);
      if (!only) await this.embedded?.takeOver(brokerIn(folder));
      if (this.stopRequest.signal.aborted && !only) throw new FreshetError('the server is stopping');
      const job: Job = new Job(folder, {
        store,
        isService: !only,
        loadVersion: async (entry, deletions) =>
          createVersion(await store.read(entry), { ...this.jobConfig(entry.settings), ...deletions }),
        createExecution: (version, isRedeployment) => {
          const execution = this.createExecution(job, version, isRedeployment);
          publish(execution.coordinator.status().inputs);
          return execution;
        },
        clock: systemClock,
        log,
        print,
        history,
      });
      job.on('state', (state) => {
        if (state === 'running') this.embedded?.checkSources(folder.name);
        if (state !== 'stopped' && state !== 'failed') return;
        const time = systemClock.now();
        if (job.failure) history.addEvent({ time, kind: 'failure', message: messageOf(job.failure.error) });
        else history.addEvent({ time, kind: 'deploy', message: 'the topology has stopped' });
        this.embedded?.suspend(folder.name);
        // Sources may have been kept open for a version that could not start.
        void this.nodes.release(folder.name);
      });
      if (!only) publish([]);
      this.jobs.set(folder.name, job);
      this.unavailable.delete(folder.name);
      return job;
    } catch (error) {
      // A `run` keeps its lock until its broker has closed.
      if (!only) this.unhost(folder);
      throw error;
    }
  }

  /** Stops hosting a job for good, so the broker stops queueing for it. */
  private async letGo(folder: JobFolder): Promise<void> {
    try {
      await this.embedded?.release(folder.name, brokerIn(folder).folder);
    } finally {
      this.unhost(folder);
    }
  }

  /** The broker takes every job's sessions as it opens, since it listens before the deployed jobs are known. */
  private async releaseUnhostedSessions(): Promise<void> {
    for (const name of this.embedded?.jobs() ?? []) {
      const folder = { ...serverFolderOf(this.config.dataDir), name };
      await this.inTurn(
        folder,
        async () => this.jobs.has(name) || this.unavailable.has(name) || this.letGo(folder),
      );
    }
  }

  private unhost({ name }: JobFolder): void {
    this.locks.get(name)?.release();
    this.locks.delete(name);
    this.jobs.delete(name);
  }

  private createExecution(job: Job, version: JobVersion, isRedeployment: boolean): Execution {
    const { config: server, broker, embedded, nodes } = this;
    const { log, print, history } = job;
    const execution = new Execution(
      { ...version, checkpoints: job.store.blobs },
      { server, broker, nodes, log, print, history, isRedeployment, lease: this.election?.lease },
    );
    execution.coordinator.holdUp = () => embedded?.holdUp(job.folder.name);
    if (isRedeployment || !this.only)
      embedded?.expect(
        job.folder.name,
        expectedSources(version, () => job.status()),
      );
    return execution;
  }

  private jobConfig(settings: JobSettings): JobConfig {
    const { dataDir, nodeCount, clusterFile, clusterKey, checkpointsUrl } = this.config;
    const shared = { dataDir, nodeCount, clusterFile, clusterKey, checkpointsUrl };
    return { ...(this.only && withoutDeletions(this.only.config)), ...shared, ...settings };
  }

  private async deleteData(folder: JobFolder): Promise<void> {
    const checkpoints = this.storeOf(folder);
    for (const name of await checkpoints.list('')) await checkpoints.delete(name);
    rmSync(pathIn(folder), { recursive: true, force: true });
  }
}
