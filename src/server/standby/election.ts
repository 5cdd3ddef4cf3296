// A server whose checkpoints are in a store of their own hosts jobs only while it holds that store's lease
// (coordinator/lease.ts). Until then, and again after losing it, the server is a standby.
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { Lease, type Sighting } from '../../coordinator/lease.js';
import { systemClock } from '../../platform/clock.js';
import { FreshetError } from '../../platform/errors.js';
import type { Logger } from '../../platform/logger.js';
import type { HealthProblem } from '../../protocol/status.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { createKeyFile, newKey, readKeyFile, sealKeyFileIn } from '../../stores/keys.js';
import type { ServerConfig } from '../config.js';
import { type JobFolder, SERVER_FOLDER } from '../job-folder.js';
import { openCheckpoints } from '../job/checkpoint-location.js';
import type { Job } from '../job/job.js';
import type { JobSummary } from '../job/status.js';
import { directoryIdOf, type Holder, newId, prepareToFollow, replaceOwner, type Tie, wrapForFollowers } from './holder.js';
import { hasEmbeddedStores, localDataOf } from './ties.js';

export const leaseStoreOf = ({ dataDir }: Pick<JobFolder, 'dataDir'>, checkpointsUrl: string): BlobStore =>
  openCheckpoints({ dataDir, name: `${SERVER_FOLDER}/lease` }, checkpointsUrl);

export interface ElectionOptions {
  config: ServerConfig & { checkpointsUrl: string };
  jobs: ReadonlyMap<string, Job>;
  log: Logger;
  /** `standby` has changed. */
  onChange(): void;
}

export class Election {
  /** From winning it until the next wait. */
  lease: Lease<Holder> | undefined;
  /** Says that this server is a standby, and for which leader. Absent while it leads, and until that is known. */
  standby: string | undefined;
  private leader: Holder | undefined;
  private since = 0;
  private ties = new Map<string, Tie>();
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

  /** Resolves to the lease, or to nothing once `signal` aborts. Rejects if this server is not fit to take over. */
  async win(signal: AbortSignal): Promise<Lease | undefined> {
    const { config, log } = this.options;
    const owner = newId();
    const lease: Lease<Holder> = new Lease({
      blobs: leaseStoreOf(config, config.checkpointsUrl),
      clock: systemClock,
      owner,
      ended: replaceOwner(config.dataDir, owner),
      describe: () => this.describe(),
    });
    this.lease = undefined;
    if (!(await lease.acquire(signal, (found) => this.onPoll(found, lease.storeError)))) return undefined;
    createKeyFile(sealKeyFileIn(config.dataDir), this.newSealKey);
    const { leader } = this;
    if (leader && leader.server !== this.server) log('info', `this server now leads, in place of ${leader.server}`);
    this.lease = lease;
    this.announce(undefined);
    return lease;
  }

  /** Call when the lease is lost, before the jobs are dropped. */
  stepDown(): void {
    this.announce('this server is a standby: another server has taken over');
  }

  /** Throws if the job would run here without data that another server's directory has. */
  assertMayHost(name: string): void {
    const missing = this.missingOf(name);
    if (!missing) return;
    throw new FreshetError(
      `${missing}. Start that server and stop this one, or go on without that data with \`freshet start ${name}\``,
    );
  }

  /** The user has asked for the job to run here, or to be removed. */
  untie(name: string): void {
    const missing = this.missingOf(name);
    if (missing) this.options.log('warn', `${missing}, and is left there`);
    if (missing) this.ties.delete(name);
  }

  /** The leader's jobs, as a standby lists them. */
  list(): JobSummary[] {
    const { leader, since } = this;
    return (leader?.jobs ?? []).map((job) => {
      const message = this.whyNotStandingBy(job.topology);
      const problems: HealthProblem[] = message ? [{ kind: 'no-takeover', severity: 'degraded', since, message }] : [];
      const health = { state: message ? ('degraded' as const) : ('ok' as const), problems };
      return { ...job, state: 'standby', health, leader: leader!.server };
    });
  }

  private onPoll(found: Sighting<Holder> | undefined, storeError: string | undefined): void {
    if (!found) return this.announce(`this server is a standby until it reaches its store: ${storeError}`);
    const { holder, isAlive } = found;
    if (holder.directory !== this.directory) prepareToFollow(this.options.config, holder, isAlive);
    else if (isAlive)
      throw new FreshetError(`this data directory is a copy of that of ${holder.server}: give a standby a new one`);
    [this.leader, this.ties] = [holder, holder.ties];
    if (!isAlive) return;
    this.announce(`this server is a standby: the leader is ${holder.server}`);
    for (const name of this.ties.keys()) {
      const message = this.whyNotStandingBy(name);
      if (message && !this.warned.has(message)) this.options.log('warn', message);
      if (message) this.warned.add(message);
    }
  }

  private announce(standby: string | undefined): void {
    if (standby === this.standby) return;
    [this.standby, this.since] = [standby, systemClock.now()];
    if (standby) this.options.log('info', standby);
    this.options.onChange();
  }

  private missingOf(name: string): string | undefined {
    const tie = this.ties.get(name);
    if (!tie || tie.directory === this.directory) return undefined;
    return `"${name}" needs ${tie.what}, which only ${tie.server} has`;
  }

  private whyNotStandingBy(name: string): string | undefined {
    const missing = this.missingOf(name);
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
    const listed = [...jobs].map(([topology, { store }]) => ({ topology, version: store.record.current ?? null }));
    const wrappedSealKey = wrapForFollowers(config, readKeyFile(sealKeyFileIn(config.dataDir)) ?? this.newSealKey);
    return { directory, server, wrappedSealKey, jobs: listed, ties };
  }
}
