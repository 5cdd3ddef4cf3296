import { join } from 'node:path';
import { isBench } from '../api/simulated.js';
import { type Cancel, every } from '../platform/clock.js';
import { ensure, sum } from '../platform/collections.js';
import { DRAFT_PREFIX } from '../platform/files.js';
import { VERSION } from '../platform/installation.js';
import { randomName } from '../platform/random.js';
import type { Logger } from '../platform/logger.js';
import { Throttle } from '../platform/throttle.js';
import {
  DEFAULT_SETTINGS,
  type HeartbeatAck,
  type Hello,
  type Invitation,
  DISCOVERY_ADDRESS,
  type NodeSettings,
  PORTS,
  remoteNodeAddress,
} from '../protocol/membership.js';
import type { NodeUse } from '../protocol/node-use.js';
import { explainRefusal } from '../protocol/refusals.js';
import { isSoleOwner } from '../protocol/sole-owner.js';
import type { BlobStore } from '../stores/blob-store.js';
import { listMetadataFiles, MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { ANYONE, Endpoint, type Peer } from '../transport/endpoint.js';
import { LinkProbe } from '../transport/probe.js';
import { assignmentsIn, type StoredAssignment } from './assignment-store.js';
import { ClusterClock } from './cluster-clock.js';
import { CoordinatorClient } from './coordinator-client.js';
import { JobWorker } from './job-worker.js';
import { jobFolder } from './logs/layout.js';
import type { NodePlatform } from './platform.js';

const EAGER_ANNOUNCE_MS = 500;
const REPEAT_WARNING_MS = 60_000;
/** How often a remote node checks that a benchmark's coordinator is still there. */
const BENCH_CHECK_MS = 20_000;

export interface NodeOptions {
  id: string;
  tags: string[];
  settings: Partial<NodeSettings>;
  dataDir: string;
  clusterKey: Uint8Array;
  /** For a local node, which works only for the coordinators that `host` names. */
  local?: { address: string };
  /** Called on a fault that should end the node. */
  onFatal(message: string): void;
}

/** What a local node is told of a job by its server. */
export interface LocalJob {
  /** The address of the job's present coordinator. */
  coordinator: string;
  /** The coordinator's checkpoint store. */
  checkpoints?: BlobStore;
  log?: Logger;
}

/** One process that hosts tasks, with a `JobWorker` for each job. It finds coordinators and routes their messages. */
export class WorkerNode {
  readonly endpoint: Endpoint;
  private readonly probe: LinkProbe;
  private readonly jobs = new Map<string, JobWorker>();
  private readonly localJobs = new Map<string, LocalJob>();
  /** On a remote node, by job: deletes all that a benchmark has stored. */
  private readonly benchCleanUps = new Map<string, () => void>();
  private readonly settings: NodeSettings;
  private readonly warnings: Throttle;
  private state: 'new' | 'checking' | 'open' | 'closed' = 'new';
  private cancelAnnounce: Cancel | undefined;
  private announceMs = EAGER_ANNOUNCE_MS;

  constructor(
    private readonly options: NodeOptions,
    private readonly platform: NodePlatform,
  ) {
    const { clock, random, openBus } = platform;
    const address = options.local?.address ?? remoteNodeAddress(options.id);
    this.settings = { ...DEFAULT_SETTINGS, ...options.settings };
    this.warnings = new Throttle(clock, 1, REPEAT_WARNING_MS);
    this.endpoint = new Endpoint(
      { address, incarnation: randomName(random) },
      options.clusterKey,
      clock,
      openBus,
    );
    this.probe = new LinkProbe(this.endpoint);
    this.endpoint.onConnect = () => void this.onConnect();
    this.endpoint.onRefusal = (refusal) => this.warn(explainRefusal(refusal));
    this.endpoint.bind(PORTS.call, (_, from) => this.onCall(from));
    this.endpoint.bind<Invitation>(PORTS.invite, (invitation, from) => this.onInvite(invitation, from));
    this.endpoint.bind<HeartbeatAck>(PORTS.heartbeatAck, (ack, from) =>
      this.jobs.get(ack.job)?.onHeartbeatAck(ack, from),
    );
    this.endpoint.bind<string>(PORTS.decline, (reason) => this.warn(reason));
  }

  /** Resumes the jobs whose assignments are stored, and names them. It waits for neither broker nor coordinator. */
  async resume(): Promise<string[]> {
    const resumed: string[] = [];
    this.platform.remove(this.benchFolder);
    const assignments = assignmentsIn(this.platform, this.options.dataDir);
    for (const name of await listMetadataFiles(assignments)) {
      const stored = await new MetadataFile<StoredAssignment>(assignments, name).read();
      if (!stored) this.warn(`${name}: its record is corrupt, so it waits to be deployed again`);
      if (!stored?.duties.logs.length || stored.job.simulated) continue;
      resumed.push(name);
    }
    if (resumed.length > 1) this.platform.jobTracker?.start();
    for (const name of resumed) this.runAs(name, () => this.workerFor(name));
    return resumed;
  }

  /** Has a local node join a job's coordinator, in place of any earlier one. */
  host(jobName: string, job: LocalJob): void {
    this.localJobs.set(jobName, job);
    if (this.state === 'open') this.announceEagerly();
  }

  /** Takes a job off a local node. The source steps in `keepSources` go on logging, for the job's next version. */
  async release(jobName: string, keepSources: string[]): Promise<void> {
    const worker = this.jobs.get(jobName);
    this.localJobs.delete(jobName);
    if (keepSources.length === 0) this.forget(jobName);
    await this.runAs(jobName, () =>
      keepSources.length > 0 ? worker?.keepOnlySources(keepSources) : worker?.close(),
    );
  }

  hasWork(): boolean {
    return this.jobs.size > 0;
  }

  async stop(): Promise<void> {
    this.state = 'closed';
    this.probe.close();
    this.cancelAnnounce?.();
    for (const { session } of this.jobs.values()) {
      if (session) this.endpoint.send(session.peer, PORTS.bye, null);
    }
    await Promise.all([...this.jobs.values()].map((job) => job.close()));
    for (const cleanUp of this.benchCleanUps.values()) cleanUp();
    await this.endpoint.close();
  }

  private async onConnect(): Promise<void> {
    if (this.state === 'new') {
      this.state = 'checking';
      const isSole = this.options.local ?? (await isSoleOwner(this.endpoint));
      if (this.state !== 'checking') return;
      if (!isSole) return this.onNameTaken();
      this.state = 'open';
    }
    if (this.state !== 'open') return;
    for (const { session } of this.jobs.values()) session?.heartbeatSoon();
    this.announceEagerly();
  }

  /** A node that `onFatal` leaves running, for the sake of its own work, joins once the name is free. */
  private onNameTaken(): void {
    this.options.onFatal(`a node named "${this.options.id}" is already running: choose another --name`);
    this.cancelAnnounce = this.platform.clock.after(this.settings.timeoutMs, () => {
      this.state = 'new';
      if (this.endpoint.connected) void this.onConnect();
    });
  }

  private announceEagerly(): void {
    this.announceMs = EAGER_ANNOUNCE_MS;
    this.announce();
  }

  /** Announcements slow down but never stop, since another topology's coordinator may start at any time. */
  private announce(): void {
    const unjoined = [...this.localJobs].filter(([name]) => !this.jobs.get(name)?.session?.holdsLease());
    const addresses = this.options.local ? unjoined.map(([, job]) => job.coordinator) : [DISCOVERY_ADDRESS];
    for (const address of addresses)
      this.endpoint.send({ address, incarnation: ANYONE }, PORTS.announce, null);
    this.cancelAnnounce?.();
    this.cancelAnnounce = this.platform.clock.after(this.announceMs, () => this.announce());
    this.announceMs = Math.min(this.settings.timeoutMs, 1.5 * this.announceMs);
  }

  private onCall(coordinator: Peer): void {
    if (this.state !== 'open') return;
    const { id, tags, settings } = this.options;
    const { pid, resources, lastCrash } = this.platform;
    const { cpu, memory } = resources.sample();
    const machine = { cores: cpu.limit, memoryBytes: memory.limit };
    const deviceType = resources.deviceType();
    const hello: Hello = { id, tags, settings, pid, version: VERSION, deviceType, machine, lastCrash };
    this.endpoint.send(coordinator, PORTS.hello, hello);
  }

  private onInvite(invitation: Invitation, coordinator: Peer): void {
    if (this.state !== 'open') return;
    const { job } = invitation;
    if (this.options.local && this.localJobs.get(job)?.coordinator !== coordinator.address) return;
    if (this.jobs.size > 0 && !this.jobs.has(job)) this.platform.jobTracker?.start();
    if (this.runAs(job, () => this.workerFor(job).accept(coordinator, invitation))) return;
    this.endpoint.send(
      coordinator,
      PORTS.decline,
      `node ${this.options.id} answers to another coordinator of this topology`,
    );
  }

  private workerFor(jobName: string): JobWorker {
    return ensure(this.jobs, jobName, () => {
      const { platform, endpoint } = this;
      const { id: node, clusterKey, local } = this.options;
      const isRemote = !local;
      const dataDir = isRemote && isBench(jobName) ? this.openBenchFolder(jobName) : this.options.dataDir;
      const named: Logger = (level, message) => platform.log(level, `${jobName}: ${message}`);
      const { checkpoints, log = named } = this.localJobs.get(jobName) ?? {};
      const context = {
        ...{ jobName, node, isRemote, dataDir, clusterKey, platform, endpoint, checkpoints },
        folder: jobFolder(dataDir, jobName, isRemote),
        clock: isRemote ? new ClusterClock(platform.clock) : platform.clock,
        coordinator: new CoordinatorClient(this.settings, isRemote, log),
      };
      return new JobWorker(context, {
        probe: this.probe,
        otherJobs: () => this.useApartFrom(jobName),
        onNewCoordinator: () => this.forgetPastTraffic(),
        onUnloaded: () => this.forget(jobName),
      });
    });
  }

  private get benchFolder(): string {
    return join(this.options.dataDir, `${DRAFT_PREFIX}benchmarks`);
  }

  /** A benchmark gets a data directory of its own, which lasts until it ends or its coordinator is lost. */
  private openBenchFolder(jobName: string): string {
    const { platform, jobs, benchCleanUps, benchFolder } = this;
    const folder = join(benchFolder, jobName);
    const stopChecking = every(platform.clock, BENCH_CHECK_MS, () => {
      const worker = jobs.get(jobName)!;
      if (!worker.session?.holdsLease()) void worker.close().then(() => this.forget(jobName));
    });
    benchCleanUps.set(jobName, () => {
      stopChecking();
      benchCleanUps.delete(jobName);
      platform.remove(benchCleanUps.size > 0 ? folder : benchFolder);
    });
    return folder;
  }

  private useApartFrom(jobName: string): NodeUse {
    const uses = [...this.jobs].flatMap(([name, { use }]) => (name === jobName ? [] : use));
    return { tasks: sum(uses, ({ tasks }) => tasks), mainThread: sum(uses, ({ mainThread }) => mainThread) };
  }

  private runAs<T>(jobName: string, action: () => T): T {
    const { jobTracker } = this.platform;
    return jobTracker ? jobTracker.run(jobName, action) : action();
  }

  private forget(jobName: string): void {
    this.jobs.delete(jobName);
    this.benchCleanUps.get(jobName)?.();
    this.forgetPastTraffic();
  }

  /** Coordinators and local nodes keep getting new addresses, whose traffic counters would pile up. */
  private forgetPastTraffic(): void {
    const { traffic } = this.endpoint;
    const jobs = [...this.jobs.values()];
    for (const address of traffic.keys()) {
      if (!jobs.some(({ peerAddresses }) => peerAddresses.has(address))) traffic.delete(address);
    }
  }

  private warn(message: string | undefined): void {
    if (message && this.warnings.admits(message)) this.platform.log('warn', message);
  }
}
