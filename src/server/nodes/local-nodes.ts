import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import type { BrokerSettings } from '../../api/context.js';
import { spareNodesOf } from '../../coordinator/membership/cluster.js';
import type { Member } from '../../coordinator/membership/member.js';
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
import { type JobFolder, pathIn } from '../job-folder.js';
import { type Attachment, HostedJob } from './hosted-job.js';
import { inProcessNode } from './in-process-node.js';
import { Isolation } from './isolation.js';
import { NodeGroup } from './node-group.js';
import type { NodeListener, NodeProcess, Print } from './node-process.js';
import { ProcessSupervisor } from './supervisor.js';

const REPEATED_MESSAGE_MS = 5_000;

export interface LocalNodesOptions {
  server: Pick<ServerConfig, 'logFormat'>;
  broker: BrokerSettings;
  dataDir: string;
  /** Without a key, one is made up, and only local nodes can join. */
  clusterKey: Uint8Array | undefined;
  /** `shared` is for any number of jobs. The others are for one job, with its nodes in child processes or in this one. */
  mode: 'shared' | 'dedicated' | 'in-process';
  log: Logger;
  /** Takes what shared nodes print outside any job. */
  print: Print;
}

/** The nodes on the server's machine. All of its jobs share them, and they outlast a job's versions. */
export class LocalNodes {
  readonly clusterKey: Uint8Array;
  readonly addressPrefix = `local/${randomName(systemRandom)}`;
  /** Drops repeats, since every client of the broker reports the same outage. */
  readonly clientLog: Logger;
  private readonly jobs = new Map<string, HostedJob>();
  /** Where jobs run unless they have been moved apart. */
  private readonly main: NodeGroup;
  private readonly isolation: Isolation;
  private readonly shaper = new LinkShaper(systemClock);
  private readonly memoryBus: OpenBus | undefined;
  private links: LinkSpec[] = [];

  constructor(private readonly options: LocalNodesOptions) {
    const { mode, log } = options;
    const repeats = new Throttle(systemClock, 1, REPEATED_MESSAGE_MS);
    this.clientLog = (level, message) => void (repeats.admits(message) && log(level, message));
    this.clusterKey = options.clusterKey ?? randomBytes(32);
    this.memoryBus = mode === 'in-process' ? inProcessBus(systemClock) : undefined;
    this.main = this.createGroup({ isShared: mode === 'shared' });
    this.isolation = new Isolation({
      createGroup: (kind) => this.createGroup(kind),
      clock: systemClock,
      log,
    });
  }

  /** The bus on which a coordinator reaches these nodes. */
  busFor(onFatal: (message: string) => void): OpenBus {
    return this.memoryBus ?? busOn(this.options.broker, this.clientLog, onFatal);
  }

  /** Has the local members of an execution's cluster join its coordinator. */
  attach(attachment: Attachment): Promise<void> {
    const { topology, folder, cluster, bundle } = attachment.version;
    const job = ensure(this.jobs, folder.name, () => new HostedJob(attachment, this.main));
    const isNewCode = job.attachment.version.bundle.code !== bundle.code;
    job.attachment = attachment;
    job.isExecuting = true;
    for (const id of spareNodesOf(topology, cluster.nodes))
      job.memberOn(id)!.makeDormant(() => void this.update(job.name));
    this.setLinks(cluster.links);
    if (!this.isolation.enforce(job) && isNewCode) job.moveTo(this.main);
    return this.update(job.name);
  }

  /** Call this after a local member of a job's cluster is added, woken or removed. */
  async update(name: string): Promise<void> {
    await this.jobs.get(name)?.update();
    for (const job of this.jobs.values()) job.joinRunningNodes();
  }

  /** Ends an execution that another will follow. The source steps in `keepSources` go on logging meanwhile. */
  async detach(name: string, keepSources: string[]): Promise<void> {
    await this.jobs.get(name)?.detach(keepSources);
  }

  /** Takes a job off its nodes, and resolves once its logs are closed. */
  async release(name: string): Promise<void> {
    const job = this.jobs.get(name);
    await job?.release();
    if (job && job === this.jobs.get(name) && !job.isExecuting) this.jobs.delete(name);
  }

  setLinks(links: LinkSpec[]): void {
    this.links = links;
    this.shaper.setLinks(links);
    const groups = new Set([this.main, ...[...this.jobs.values()].map(({ group }) => group)]);
    for (const { processes } of groups) for (const process of processes) process.setLinks(links);
  }

  async close(): Promise<void> {
    await Promise.all([...this.jobs.keys()].map((name) => this.release(name)));
    this.shaper.close();
  }

  private createGroup({ isShared }: { isShared: boolean }): NodeGroup {
    const prefix = `${this.addressPrefix}${randomName(systemRandom)}/`;
    const group: NodeGroup = new NodeGroup(isShared, (id, firstJob) =>
      this.startProcess(group, { id, address: prefix + id }, firstJob),
    );
    return group;
  }

  private startProcess(
    group: NodeGroup,
    { id, address }: { id: string; address: string },
    firstJob: JobFolder,
  ): NodeProcess {
    const { server, broker, dataDir } = this.options;
    const { clusterKey, memoryBus } = this;
    const config = { id, address, broker, dataDir: resolve(dataDir), clusterKey, isShared: group.isShared };
    const jobs = (): HostedJob[] =>
      group
        .jobsOn(id)
        .flatMap((name) => this.jobs.get(name) ?? [])
        .filter((job) => job.group === group);
    const executing = (): HostedJob[] => jobs().filter(({ isExecuting }) => isExecuting);
    const attachmentOf = (job = ''): Attachment | undefined => this.jobs.get(job)?.attachment;
    const listener: NodeListener = {
      log: (level, message, job) => (attachmentOf(job)?.log ?? this.clientLog)(level, message),
      onFatal: (message) => executing().forEach(({ attachment }) => attachment.coordinator.fault(message)),
    };
    const hangFile = pathIn(firstJob, 'hung');
    if (memoryBus)
      return inProcessNode(
        config,
        { openBus: memoryBus, watchdog: { hangFile, logFormat: server.logFormat } },
        listener,
      );

    const printFor = (job = group.isShared ? undefined : firstJob.name): Print =>
      (attachmentOf(job) ?? this.options).print;
    const isDown = (job: HostedJob): boolean =>
      job.memberOn(id)?.state === 'down' && job.attachment.coordinator.endpoint.connected;
    const supervisor = new ProcessSupervisor(config, {
      ...listener,
      hangFile,
      output: printFor,
      carry: (to, bytes, onArrival) => this.shaper.carry(id, to, bytes, onArrival),
      isUnresponsive: () => executing().length > 0 && executing().every(isDown),
      isExhaustingMemory: (pid) =>
        this.jobs.size > 1 && isExhaustingMemory(executing()[0]?.memberOn(id), pid),
      onExit: (exit) => this.isolation.onExit(id, jobs(), exit),
    });
    supervisor.setLinks(this.links);
    return supervisor;
  }
}

/** Whether a process has most of the memory in use, and the machine is halfway from the RAM threshold to full. */
function isExhaustingMemory(member: Member | undefined, pid: number): boolean {
  if (!member?.session?.confirmed || member.hello?.pid !== pid || !member.report?.ram) return false;
  const { own, others, threshold } = member.report.ram;
  return own > others && own + others > (threshold + 100) / 2;
}
