import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import type { BrokerSettings } from '../../api/context.js';
import type { Coordinator } from '../../coordinator/coordinator.js';
import type { Member } from '../../coordinator/membership/member.js';
import { Serial } from '../../platform/async.js';
import { systemClock } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import type { Logger } from '../../platform/logger.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { Throttle } from '../../platform/throttle.js';
import type { OpenBus } from '../../transport/bus.js';
import { inProcessBus } from '../../transport/in-process-bus.js';
import type { LinkSpec } from '../../transport/links.js';
import { LinkShaper } from '../../transport/shaper.js';
import { busOn } from '../bus.js';
import type { ServerConfig } from '../config.js';
import { pathIn } from '../job-folder.js';
import type { JobVersion } from '../job/version.js';
import { inProcessNode } from './in-process-node.js';
import { NodeGroup } from './node-group.js';
import type { NodeListener, NodeProcess } from './node-process.js';
import { type Exit, ProcessSupervisor } from './supervisor.js';

const REPEATED_MESSAGE_MS = 5_000;

export interface LocalNodesOptions {
  server: Pick<ServerConfig, 'logFormat' | 'nodeOutput'>;
  broker: BrokerSettings;
  dataDir: string;
  /** Without a key, one is made up, and only local nodes can join. */
  clusterKey: Uint8Array | undefined;
  /** `shared` is for any number of jobs. The others are for one job, with its nodes in child processes or in this one. */
  mode: 'shared' | 'dedicated' | 'in-process';
  log: Logger;
}

/** An execution, as its nodes know it. */
export interface Attachment {
  version: JobVersion;
  coordinator: Coordinator;
  log: Logger;
}

interface HostedJob extends Attachment {
  /** False between two versions, when `coordinator` has stopped. */
  isExecuting: boolean;
  group: NodeGroup;
  /** Changes to where the job runs are made one at a time. */
  readonly changes: Serial;
}

/** The nodes on the server's machine. All of its jobs share them, and they outlast a job's versions. */
export class LocalNodes {
  readonly clusterKey: Uint8Array;
  /** Drops repeats, since every client of the broker reports the same outage. */
  readonly clientLog: Logger;
  private readonly jobs = new Map<string, HostedJob>();
  private readonly shared = this.createGroup();
  private readonly shaper = new LinkShaper(systemClock);
  private readonly memoryBus: OpenBus | undefined;
  private links: LinkSpec[] = [];

  constructor(private readonly options: LocalNodesOptions) {
    const repeats = new Throttle(systemClock, 1, REPEATED_MESSAGE_MS);
    this.clientLog = (level, message) => void (repeats.admits(message) && options.log(level, message));
    this.clusterKey = options.clusterKey ?? randomBytes(32);
    this.memoryBus = options.mode === 'in-process' ? inProcessBus(systemClock) : undefined;
  }

  /** The bus on which a coordinator reaches these nodes. */
  busFor(onFatal: (message: string) => void): OpenBus {
    return this.memoryBus ?? busOn(this.options.broker, this.clientLog, onFatal);
  }

  /** Has the local members of an execution's cluster join its coordinator. */
  attach(attachment: Attachment): Promise<void> {
    const { folder, cluster } = attachment.version;
    const fields = { ...attachment, isExecuting: true };
    const job = ensure(this.jobs, folder.name, () => ({
      ...fields,
      group: this.shared,
      changes: new Serial(),
    }));
    Object.assign(job, fields);
    this.setLinks(cluster.links);
    return this.update(folder.name);
  }

  /** Call this after a local member is added to a job's cluster, or removed from it. */
  async update(name: string): Promise<void> {
    const job = this.jobs.get(name);
    await job?.changes.run(async () => {
      if (!job.isExecuting) return;
      const { version, coordinator } = job;
      const { folder, config } = version;
      await job.group.host(
        { folder, checkpointsUrl: config.checkpointsUrl, coordinator: coordinator.endpoint.self.address },
        localMembersOf(job).map(({ id }) => id),
      );
    });
  }

  /** Ends an execution that another will follow. The source steps in `keepSources` go on logging meanwhile. */
  async detach(name: string, keepSources: string[]): Promise<void> {
    const job = this.jobs.get(name);
    if (!job) return;
    job.isExecuting = false;
    await job.changes.run(() => job.group.suspend(name, keepSources));
  }

  /** Takes a job off its nodes, and resolves once its logs are closed. */
  async release(name: string): Promise<void> {
    const job = this.jobs.get(name);
    if (!job) return;
    job.isExecuting = false;
    await job.changes.run(() => job.group.release(name));
    if (!job.isExecuting) this.jobs.delete(name);
  }

  setLinks(links: LinkSpec[]): void {
    this.links = links;
    this.shaper.setLinks(links);
    const groups = new Set([...this.jobs.values()].map(({ group }) => group));
    for (const { processes } of groups) for (const process of processes) process.setLinks(links);
  }

  async close(): Promise<void> {
    await Promise.all([...this.jobs.keys()].map((name) => this.release(name)));
    this.shaper.close();
  }

  private createGroup(): NodeGroup {
    const prefix = `local/${randomName(systemRandom)}/`;
    const group: NodeGroup = new NodeGroup((id) => this.startProcess(group, id, prefix + id));
    return group;
  }

  private startProcess(group: NodeGroup, id: string, address: string): NodeProcess {
    const { server, broker, dataDir } = this.options;
    const config = { id, address, broker, dataDir: resolve(dataDir), clusterKey: this.clusterKey };
    const jobs = (): HostedJob[] => [...this.jobs.values()].filter((job) => job.group === group);
    const executing = (): HostedJob[] => jobs().filter(({ isExecuting }) => isExecuting);
    const listener: NodeListener = {
      log: (level, message, job = '') => (this.jobs.get(job)?.log ?? this.clientLog)(level, message),
      onFatal: (message) => executing().forEach(({ coordinator }) => coordinator.fault(message)),
    };
    const hangFile = pathIn(jobs()[0]!.version.folder, 'hung');
    if (this.memoryBus) {
      const watchdog = { hangFile, logFormat: server.logFormat };
      return inProcessNode(config, { openBus: this.memoryBus, watchdog }, listener);
    }

    const isDown = ({ coordinator: { membership, endpoint } }: HostedJob): boolean =>
      membership.members.get(id)?.state === 'down' && endpoint.connected;
    const supervisor = new ProcessSupervisor(config, {
      ...listener,
      hangFile,
      output: server.nodeOutput,
      carry: (to, bytes, onArrival) => this.shaper.carry(id, to, bytes, onArrival),
      isUnresponsive: () => executing().length > 0 && executing().every(isDown),
      onExit: (exit) => this.onExit(group, id, exit),
    });
    supervisor.setLinks(this.links);
    return supervisor;
  }

  private onExit(group: NodeGroup, id: string, { reason, hasStarted }: Exit): void {
    for (const name of group.jobsOn(id)) {
      const { coordinator } = this.jobs.get(name)!;
      const member = coordinator.membership.members.get(id);
      if (!member) continue;
      if (!hasStarted && !member.hello) coordinator.fault(reason, id);
      coordinator.membership.onExit(member, reason);
    }
  }
}

const localMembersOf = ({ coordinator }: HostedJob): Member[] =>
  coordinator.membership.all.filter(({ spec }) => !spec.remote);
