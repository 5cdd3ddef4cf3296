// The jobs that a server hosts. Hosting a job locks its folder, opens its store, and connects it to the shared services.
import { rmSync } from 'node:fs';
import type { BrokerSettings } from '../../api/context.js';
import { guardedStore } from '../../coordinator/lease-guards.js';
import { systemClock } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { endSessions } from '../../worker/mqtt-sessions.js';
import { brokerIn } from '../broker/folders.js';
import type { EmbeddedBroker } from '../broker/server.js';
import type { JobConfig, JobSettings, ServerConfig } from '../config.js';
import { type JobFolder, pathIn } from '../job-folder.js';
import type { LocalNodes } from '../nodes/local-nodes.js';
import type { OutputLine } from '../output-file.js';
import type { Election } from '../standby/election.js';
import { openCheckpoints, recordCheckpointLocation } from './checkpoint-location.js';
import { Execution } from './execution.js';
import { expectedSources } from './expected-sources.js';
import { JobStore } from './job-store.js';
import { Job } from './job.js';
import { LockedFolder } from './locked-folder.js';
import { hasEnded } from './state.js';
import { createVersion, type JobVersion, withoutDeletions } from './version.js';

/** What the jobs share. All of it is open before the first job is hosted. */
export interface SharedServices {
  readonly config: ServerConfig;
  /** The first version of the one job of a `run`. */
  readonly only?: JobVersion;
  readonly stopRequest: AbortController;
  readonly url: string;
  readonly token: string;
  readonly broker: BrokerSettings;
  readonly embedded: EmbeddedBroker | undefined;
  readonly nodes: LocalNodes;
  readonly election: Election | undefined;
}

export class JobRegistry {
  readonly jobs = new Map<string, Job>();
  private readonly locks = new Map<string, LockedFolder>();

  constructor(
    private readonly server: SharedServices,
    private readonly write: (line: OutputLine) => void,
  ) {}

  lock(folder: JobFolder): LockedFolder {
    return ensure(this.locks, folder.name, () => new LockedFolder(folder, this.write));
  }

  /** Locks a job's folder and opens its store. The job is not started. */
  async host(folder: JobFolder, fresh = false): Promise<Job> {
    const { config, only, election, embedded, nodes, stopRequest } = this.server;
    if (election?.standby) throw new FreshetError(election.standby);
    election?.waiveMissingData(folder.name);
    const locked = this.lock(folder);
    const { log, print, history } = locked;
    const publish = (inputs: string[]): void => {
      const { url, token, broker } = this.server;
      const http = only ? url : `${url}/topologies/${encodeURIComponent(folder.name)}`;
      locked.announce(token, { broker: broker.urls, http, inputs });
    };

    try {
      const { checkpointsUrl } = config;
      const warn = (message: string): void => log('warn', message);
      await recordCheckpointLocation(folder, { checkpointsUrl, fresh }, warn);
      const store = await JobStore.open(this.storeOf(folder), warn);
      if (!only) await embedded?.takeOver(brokerIn(folder));
      if (stopRequest.signal.aborted && !only) throw new FreshetError('the server is stopping');
      const job: Job = new Job(folder, {
        store,
        isService: !only,
        loadVersion: async (entry, deletions) =>
          createVersion(await store.read(entry), { ...this.jobConfig(entry.settings), ...deletions }, warn),
        createExecution: (version, isRedeployment) => {
          const execution = this.createExecution(job, version, isRedeployment);
          publish(execution.coordinator.status().inputs);
          return execution;
        },
        queueProblem: () => embedded?.queueProblem(folder.name),
        clock: systemClock,
        log,
        print,
        history,
      });
      job.on('state', (state) => {
        if (state === 'running') embedded?.checkSources(folder.name);
        if (!hasEnded(state)) return;
        const time = systemClock.now();
        if (job.failure) history.addEvent({ time, kind: 'failure', message: messageOf(job.failure.error) });
        else history.addEvent({ time, kind: 'deploy', message: 'the topology has stopped' });
        embedded?.suspend(folder.name);
        // Sources may have been kept open for a version that could not start.
        void nodes.release(folder.name);
      });
      if (!only) publish([]);
      this.jobs.set(folder.name, job);
      return job;
    } catch (error) {
      // A `run` keeps its lock until its broker has closed.
      if (!only) this.unhost(folder);
      throw error;
    }
  }

  /** Stops hosting a job for good, so the broker stops queueing for it. */
  async unhostForGood(folder: JobFolder): Promise<void> {
    try {
      await this.server.embedded?.release(folder.name, brokerIn(folder).folder);
    } finally {
      this.unhost(folder);
    }
  }

  releaseLocks(): void {
    for (const locked of this.locks.values()) locked.release();
  }

  unhost({ name }: JobFolder): void {
    this.locks.get(name)?.release();
    this.locks.delete(name);
    this.jobs.delete(name);
  }

  private createExecution(job: Job, version: JobVersion, isRedeployment: boolean): Execution {
    const { config: server, broker, embedded, nodes, election, only } = this.server;
    const { log, print, history } = job;
    const execution = new Execution(
      { ...version, checkpoints: job.store.blobs },
      { server, broker, nodes, log, print, history, isRedeployment, lease: election?.lease },
    );
    execution.coordinator.whyPublishersWait = () => embedded?.whyPublishersWait(job.folder.name);
    if (isRedeployment || !only)
      embedded?.expect(
        job.folder.name,
        expectedSources(version, () => job.status()),
      );
    return execution;
  }

  jobConfig(settings: JobSettings): JobConfig {
    const { dataDir, nodeCount, clusterFile, clusterKey, checkpointsUrl } = this.server.config;
    const shared = { dataDir, nodeCount, clusterFile, clusterKey, checkpointsUrl };
    return { ...(this.server.only && withoutDeletions(this.server.only.config)), ...shared, ...settings };
  }

  /** Returns warnings of what could not be deleted. */
  async deleteData(folder: JobFolder): Promise<string[]> {
    const checkpoints = this.storeOf(folder);
    for (const name of await checkpoints.list('')) await checkpoints.delete(name);
    rmSync(pathIn(folder), { recursive: true, force: true });
    return endSessions(folder.dataDir, folder.name, this.server.broker);
  }

  /** A job's store, which takes no writes while this server's lease has lapsed. */
  private storeOf(folder: JobFolder): BlobStore {
    const blobs = openCheckpoints(folder, this.server.config.checkpointsUrl);
    const lease = this.server.election?.lease;
    return lease ? guardedStore(blobs, lease, systemClock) : blobs;
  }
}
