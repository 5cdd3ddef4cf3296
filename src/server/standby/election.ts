// A server whose checkpoints are in a store of their own hosts jobs only while it holds that store's lease
// (coordinator/lease.ts). Until then, and again after losing it, the server is a standby.
import { once } from 'node:events';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { Lease, type Sighting } from '../../coordinator/lease.js';
import { deferred } from '../../platform/async.js';
import { backoffMs, pause, systemClock } from '../../platform/clock.js';
import { FreshetError, messageOf } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import type { HealthProblem } from '../../protocol/status.js';
import { createKeyFile, newKey, readKeyFile, sealKeyFileIn } from '../../stores/keys.js';
import type { ServerConfig } from '../config.js';
import { partsOfName } from '../job-folder.js';
import type { Job } from '../job/job.js';
import type { JobSummary } from '../job/status.js';
import {
  directoryIdOf,
  type Holder,
  leaseStoreOf,
  newId,
  prepareToFollow,
  replaceOwner,
  type LocalData,
  wrapForFollowers,
} from './holder.js';
import { hasEmbeddedStores, localDataOf } from './local-data.js';

export interface ElectionOptions {
  config: ServerConfig & { checkpointsUrl: string };
  jobs: ReadonlyMap<string, Job>;
  log: Logger;
  /** Aborts when the server is asked to stop. */
  signal: AbortSignal;
  /** Takes up the stored jobs. It is called again if it fails. */
  onLead(): Promise<void>;
  /** Drops every job. Their stores and buses no longer let anything out. */
  onLoss(): Promise<void>;
  /** `standby` has changed. */
  onChange(): void;
  /** This server has turned out unfit to take over, and must stop. */
  onUnfit(error: unknown): void;
}

export class Election {
  /** The lease that this server holds, or held last. */
  lease: Lease<Holder> | undefined;
  /** Says that this server is a standby, and for which leader. Absent while it leads, and until that is known. */
  standby: string | undefined;
  private leader: Holder | undefined;
  private since = 0;
  private readonly decided = deferred();
  private campaigning: Promise<void> | undefined;
  private ties = new Map<string, LocalData>();
  private readonly warned = new Set<string>();
  /** Stored only once this server leads: of two that start together, the other must take the winner's key. */
  private readonly newSealKey = newKey();
  private readonly directory: string;
  private readonly server: string;

  constructor(private readonly options: ElectionOptions) {
    const { dataDir } = options.config;
    this.directory = directoryIdOf(dataDir);
    this.server = `the server of ${resolve(dataDir)} on ${hostname()}`;
  }

  /** Resolves once this server leads or is known to be a standby. Rejects if it is not fit to be one. */
  async open(): Promise<void> {
    const campaigning = this.campaign();
    await Promise.race([campaigning, this.decided.promise]);
    this.campaigning = campaigning.catch((error: unknown) => this.options.onUnfit(error));
  }

  /** Hands the lease over. Call it when the jobs have stopped. */
  async close(): Promise<void> {
    await this.campaigning;
    await this.lease?.release();
  }

  /** Throws if the job would run here without data that another server's directory has. */
  assertMayHost(name: string): void {
    const missing = this.missingDataOf(name);
    if (!missing) return;
    throw new FreshetError(
      `${missing}. Start that server and stop this one, or go on without that data with \`freshet start ${name}\``,
    );
  }

  /** The user has asked for the job to run here, or to be removed. */
  waiveMissingData(name: string): void {
    const missing = this.missingDataOf(name);
    if (!missing) return;
    this.options.log('warn', `${missing}, and is left there`);
    this.ties.delete(name);
  }

  /** The leader's jobs, as a standby lists them. */
  list(): JobSummary[] {
    const { leader, since } = this;
    return (leader?.jobs ?? []).map((job) => {
      const message = this.whyNoTakeover(job.topology);
      const problems: HealthProblem[] = message
        ? [{ kind: 'no-takeover', severity: 'degraded', since, message }]
        : [];
      const health = { state: message ? ('degraded' as const) : ('ok' as const), problems };
      return {
        ...partsOfName(job.topology),
        version: job.version,
        state: 'standby',
        health,
        leader: leader!.server,
      };
    });
  }

  /** Wins the lease, leads until it is lost, and tries again, until the server stops. */
  private async campaign(): Promise<void> {
    const { options } = this;
    const { signal } = options;
    const stopped = once(signal, 'abort');
    for (let lease; (lease = await this.win());) {
      await this.takeUpJobs(lease);
      if (!signal.aborted) await Promise.race([lease.lost, stopped]);
      if (signal.aborted) return;
      this.setStandby('this server is a standby: another server has taken over');
      await options.onLoss();
    }
  }

  /** Resolves to the lease, or to nothing if the server stops first. */
  private async win(): Promise<Lease | undefined> {
    const { config, log, signal } = this.options;
    const owner = newId();
    const lease: Lease<Holder> = new Lease({
      blobs: leaseStoreOf(config.dataDir, config.checkpointsUrl),
      clock: systemClock,
      owner,
      ended: replaceOwner(config.dataDir, owner),
      describe: () => this.describe(),
    });
    if (!(await lease.acquire(signal, (found) => this.onPoll(found, lease.storeError)))) return undefined;
    createKeyFile(sealKeyFileIn(config.dataDir), this.newSealKey);
    const { leader, server } = this;
    if (leader && leader.server !== server)
      log('info', `this server now leads, in place of ${leader.server}`);
    else if (this.standby) log('info', 'this server now leads');
    this.lease = lease;
    this.setStandby(undefined);
    return lease;
  }

  private async takeUpJobs(lease: Lease): Promise<void> {
    const { options } = this;
    for (let failures = 1; !lease.isLost && !options.signal.aborted; failures++) {
      try {
        return await options.onLead();
      } catch (error) {
        if (failures === 1)
          options.log('error', `cannot list the topologies: ${messageOf(error)}; trying again`);
      } finally {
        this.decided.resolve();
      }
      await pause(systemClock, backoffMs(failures), options.signal);
    }
  }

  private onPoll(found: Sighting<Holder> | undefined, storeError: string | undefined): void {
    if (!found) return this.setStandby(`this server is a standby until it reaches its store: ${storeError}`);
    const { holder, isAlive } = found;
    if (holder.directory !== this.directory) prepareToFollow(this.options.config, holder, isAlive);
    else if (isAlive)
      throw new FreshetError(
        `this data directory is a copy of that of ${holder.server}: give a standby a new one`,
      );
    [this.leader, this.ties] = [holder, holder.ties];
    if (!isAlive) return;
    this.setStandby(`this server is a standby: the leader is ${holder.server}`);
    for (const name of this.ties.keys()) {
      const message = this.whyNoTakeover(name);
      if (message && !this.warned.has(message)) this.options.log('warn', message);
      if (message) this.warned.add(message);
    }
  }

  private setStandby(standby: string | undefined): void {
    if (standby === this.standby) return;
    [this.standby, this.since] = [standby, systemClock.now()];
    if (standby) this.options.log('info', standby);
    if (standby) this.decided.resolve();
    this.options.onChange();
  }

  private missingDataOf(name: string): string | undefined {
    const tie = this.ties.get(name);
    if (!tie || tie.directory === this.directory) return undefined;
    return `"${name}" needs ${tie.what}, which only ${tie.server} has`;
  }

  private whyNoTakeover(name: string): string | undefined {
    const missing = this.missingDataOf(name);
    return missing && `${missing}, so this server will not take it over: pin those steps to remote nodes`;
  }

  private describe(): Holder {
    const { directory, server, ties } = this;
    const { config, jobs } = this.options;
    const hasStores = hasEmbeddedStores(config.dataDir);
    for (const [name, job] of jobs) {
      const { what, isComplete } = localDataOf(job, hasStores);
      if (what) ties.set(name, { directory, server, what });
      else if (isComplete) ties.delete(name);
    }
    const listed = [...jobs].map(([topology, { store }]) => ({
      topology,
      version: store.record.current ?? null,
    }));
    const wrappedSealKey = wrapForFollowers(
      config,
      readKeyFile(sealKeyFileIn(config.dataDir)) ?? this.newSealKey,
    );
    return { directory, server, wrappedSealKey, jobs: listed, ties };
  }
}
