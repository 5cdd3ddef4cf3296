import type { BrokerSettings } from '../../api/context.js';
import type { Coordinator } from '../../coordinator/coordinator.js';
import type { Member } from '../../coordinator/membership/member.js';
import { systemClock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import type { OpenBus } from '../../transport/bus.js';
import type { LinkSpec } from '../../transport/links.js';
import { LinkShaper } from '../../transport/shaper.js';
import type { ServerConfig } from '../config.js';
import { pathIn } from '../job-folder.js';
import { openCheckpoints } from '../job/checkpoint-location.js';
import type { JobVersion } from '../job/version.js';
import type { LocalNodeConfig } from './local-node.js';
import { ProcessSupervisor } from './supervisor.js';

export interface LocalNodesOptions {
  server: ServerConfig;
  broker: BrokerSettings;
  coordinator: Coordinator;
  runId: string;
  /** Given when there is one node, which then runs in this process. */
  sharedBus: OpenBus | undefined;
  log: Logger;
}

/** The nodes that an execution starts on this machine. */
export class LocalNodes {
  private readonly supervisors = new Map<Member, ProcessSupervisor>();
  private readonly shaper = new LinkShaper(systemClock);
  private inProcess: Promise<{ stop(): Promise<void> }> | undefined;
  private links: LinkSpec[];

  constructor(
    private readonly version: JobVersion,
    private readonly options: LocalNodesOptions,
  ) {
    this.links = version.cluster.links;
    this.shaper.setLinks(this.links);
  }

  async start(): Promise<void> {
    const { coordinator, sharedBus } = this.options;
    const members = coordinator.membership.all.filter(({ spec }) => !spec.remote);
    if (sharedBus) await (this.inProcess = this.startInProcess(members[0]!, sharedBus));
    else for (const member of members) this.add(member);
  }

  add(member: Member): Member {
    const { coordinator, server, log } = this.options;
    const supervisor = new ProcessSupervisor(this.configFor(member), {
      log,
      output: server.nodeOutput,
      hangFile: pathIn(this.version.folder, 'hung'),
      carry: (to, bytes, onArrival) => this.shaper.carry(member.id, to, bytes, onArrival),
      isUnresponsive: () => member.state === 'down' && coordinator.endpoint.connected,
      onExit(reason) {
        if (!member.hello) coordinator.fault(reason, member.id);
        coordinator.membership.onExit(member, reason);
      },
      onFatal: (message) => coordinator.fault(message),
    });
    this.supervisors.set(member, supervisor);
    return member;
  }

  async remove(member: Member): Promise<void> {
    await this.supervisors.get(member)?.stop();
    this.supervisors.delete(member);
  }

  setLinks(links: LinkSpec[]): void {
    this.links = links;
    this.shaper.setLinks(links);
    for (const supervisor of this.supervisors.values()) supervisor.setLinks(links);
  }

  async stop(): Promise<void> {
    const nodes = [...this.supervisors.values(), await this.inProcess];
    await Promise.all(nodes.flatMap((node) => node?.stop() ?? []));
    this.shaper.close();
  }

  private async startInProcess(member: Member, openBus: OpenBus): Promise<{ stop(): Promise<void> }> {
    const { startNode } = await import('../../worker/system.js');
    const { coordinator, server, log } = this.options;
    const { node, broker, folder, checkpointsUrl } = this.configFor(member);
    const watchdog = { hangFile: pathIn(folder, 'hung'), logFormat: server.logFormat };
    return startNode(
      { ...node, onFatal: (message) => coordinator.fault(message) },
      { broker, openBus, log, watchdog, checkpoints: openCheckpoints(folder, checkpointsUrl) },
    );
  }

  private configFor({ spec: { id, tags, settings } }: Member): LocalNodeConfig {
    const { runId, coordinator, broker } = this.options;
    const { folder, clusterKey, config } = this.version;
    const local = { address: `local/${runId}/${id}`, coordinator: coordinator.endpoint.self.address };
    const node = { id, tags, settings, dataDir: folder.dataDir, clusterKey, local };
    return { node, broker, links: this.links, folder, checkpointsUrl: config.checkpointsUrl };
  }
}
