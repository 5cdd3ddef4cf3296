import { join } from 'node:path';
import type { Cancel } from '../platform/clock.js';
import { VERSION } from '../platform/installation.js';
import { randomName } from '../platform/random.js';
import { Throttle } from '../platform/throttle.js';
import {
  DEFAULT_SETTINGS,
  type Echo,
  type Hello,
  type Invitation,
  LOBBY,
  type NodeSettings,
  PORTS,
  remoteNodeAddress,
} from '../protocol/membership.js';
import { explainRefusal } from '../protocol/refusals.js';
import type { NodeReport } from '../protocol/reports.js';
import { isSoleOwner } from '../protocol/sole-owner.js';
import type { ResourceUse } from '../protocol/status.js';
import { listMetadataFiles, MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { ANYONE, Endpoint, type Peer } from '../transport/endpoint.js';
import { LinkProbe } from '../transport/probe.js';
import type { NodePlatform } from './platform.js';
import { Tenancy } from './tenancy.js';
import type { StoredAssignment } from './workload.js';

const EAGER_ANNOUNCE_MS = 500;
const REPEAT_WARNING_MS = 60_000;

export interface NodeOptions {
  id: string;
  tags: string[];
  settings: Partial<NodeSettings>;
  dataDir: string;
  clusterKey: Uint8Array;
  /** For a node that a run has started: its own address, and that of the one coordinator which it serves. */
  local?: { address: string; coordinator: string };
  /** A fault that ends the node. */
  onFatal(message: string): void;
}

/** One process that hosts tasks, for any number of topologies. */
export class WorkerNode {
  readonly endpoint: Endpoint;
  private readonly probe: LinkProbe;
  private readonly tenancies = new Map<string, Tenancy>();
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
    this.endpoint.bind<Echo>(PORTS.echo, (echo, from) => this.tenancies.get(echo.job)?.onEcho(echo, from));
    this.endpoint.bind<string>(PORTS.decline, (reason) => this.warn(reason));
  }

  /** Takes up again what it was doing before it stopped. It waits for neither broker nor coordinator. */
  async resume(): Promise<string[]> {
    const resumed: string[] = [];
    for (const name of await listMetadataFiles(this.assignments())) {
      const stored = await new MetadataFile<StoredAssignment>(this.assignments(), name).read();
      if (!stored) this.warn(`${name}: its record is corrupt, so it waits to be deployed again`);
      if (!stored?.duties.logs.length || stored.job.simulated) continue;
      this.tenancyOf(name);
      resumed.push(name);
    }
    return resumed;
  }

  hasWork(): boolean {
    return this.tenancies.size > 0;
  }

  async stop(): Promise<void> {
    this.state = 'closed';
    this.probe.close();
    this.cancelAnnounce?.();
    for (const { attachment } of this.tenancies.values()) {
      if (attachment) this.endpoint.send(attachment.coordinator, PORTS.bye, null);
    }
    await Promise.all([...this.tenancies.values()].map((tenancy) => tenancy.close()));
    await this.endpoint.close();
  }

  private async onConnect(): Promise<void> {
    if (this.state === 'new') {
      this.state = 'checking';
      const isSole = this.options.local ?? (await isSoleOwner(this.endpoint));
      if (this.state !== 'checking') return;
      if (!isSole) return this.yieldName();
      this.state = 'open';
    }
    if (this.state !== 'open') return;
    for (const { attachment } of this.tenancies.values()) attachment?.beatSoon();
    this.announceMs = EAGER_ANNOUNCE_MS;
    this.announce();
  }

  /** If it is left running for the sake of its own work, it joins once the name is free. */
  private yieldName(): void {
    this.options.onFatal(`a node named "${this.options.id}" is already running: choose another --name`);
    this.cancelAnnounce = this.platform.clock.after(this.settings.timeoutMs, () => {
      this.state = 'new';
      if (this.endpoint.connected) void this.onConnect();
    });
  }

  /** It never stops, since another topology's coordinator may start at any time, but it slows down. */
  private announce(): void {
    const { local } = this.options;
    const isServing = [...this.tenancies.values()].some(({ attachment }) => attachment?.holdsLease());
    if (!local || !isServing) {
      this.endpoint.send({ address: local?.coordinator ?? LOBBY, incarnation: ANYONE }, PORTS.announce, null);
    }
    this.cancelAnnounce?.();
    this.cancelAnnounce = this.platform.clock.after(this.announceMs, () => this.announce());
    this.announceMs = Math.min(this.settings.timeoutMs, 1.5 * this.announceMs);
  }

  private onCall(coordinator: Peer): void {
    if (this.state !== 'open') return;
    const { id, tags, settings } = this.options;
    const { pid, resources } = this.platform;
    const { cpu, memory } = resources.sample();
    const machine = { cores: cpu.limit, memoryBytes: memory.limit };
    const deviceType = resources.deviceType();
    const hello: Hello = { id, tags, settings, pid, version: VERSION, deviceType, machine };
    this.endpoint.send(coordinator, PORTS.hello, hello);
  }

  private onInvite(invitation: Invitation, coordinator: Peer): void {
    if (this.state !== 'open' || this.tenancyOf(invitation.job).accept(coordinator, invitation)) return;
    this.endpoint.send(
      coordinator,
      PORTS.decline,
      `node ${this.options.id} answers to another coordinator of this topology`,
    );
  }

  private assignments() {
    return this.platform.openBlobs(join(this.options.dataDir, 'node', 'assignments'));
  }

  private tenancyOf(job: string): Tenancy {
    const { id, dataDir, clusterKey, local } = this.options;
    const tenancy: Tenancy =
      this.tenancies.get(job) ??
      new Tenancy({
        job,
        node: id,
        dataDir,
        clusterKey,
        platform: this.platform,
        endpoint: this.endpoint,
        probe: this.probe,
        settings: this.settings,
        // Local nodes share their run's folder, so a log is found again however many of them there are next time.
        folder: local ? join(dataDir, job) : join(dataDir, 'node', 'topologies', job),
        record: local ? undefined : new MetadataFile(this.assignments(), job),
        machineReport: () => this.report(tenancy.attachment?.invitation.settings ?? this.settings),
        onNewCoordinator: () => this.forgetPastTraffic(),
      });
    this.tenancies.set(job, tenancy);
    return tenancy;
  }

  /** Each run's local nodes have new addresses, which would lengthen every heartbeat for ever. */
  private forgetPastTraffic(): void {
    const { traffic } = this.endpoint;
    const tenancies = [...this.tenancies.values()];
    for (const address of traffic.keys()) {
      if (!tenancies.some(({ correspondents }) => correspondents.has(address))) traffic.delete(address);
    }
  }

  private report({ cpuThreshold, ramThreshold }: NodeSettings): Omit<NodeReport, 'clock' | 'overloaded'> {
    const { cpu, memory } = this.platform.resources.sample();
    const percent = (part: number, whole: number): number => Math.round((1_000 * part) / whole) / 10;
    const use = ({ own, others, limit }: typeof memory, threshold: number): ResourceUse => {
      return { own: percent(own, limit), others: percent(others, limit), threshold };
    };
    return {
      cpu: use(cpu, cpuThreshold),
      ram: use(memory, ramThreshold),
      rssBytes: memory.own,
      refused: this.endpoint.refused,
      traffic: [...this.endpoint.traffic].map(([address, { bytes, messages }]) => [address, bytes, messages]),
    };
  }

  private warn(message: string | undefined): void {
    if (message && this.warnings.admits(message)) this.platform.log('warn', message);
  }
}
