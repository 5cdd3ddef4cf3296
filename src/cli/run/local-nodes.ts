import type { Coordinator } from '../../coordinator/coordinator.js';
import type { Member } from '../../coordinator/member.js';
import type { WatchdogSettings } from '../../worker/watchdog/thread.js';
import { systemClock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import { Throttle } from '../../platform/throttle.js';
import type { OpenBus } from '../../transport/bus.js';
import type { LinkSpec } from '../../transport/links.js';
import type { BrokerSettings } from '../../api/context.js';
import { openCheckpoints } from './checkpoint-store.js';
import type { LocalNodeOrder } from './local-node.js';
import { Supervisor } from './supervisor.js';

const SAME_NEWS_MS = 5_000;

export interface LocalNodesOptions {
  coordinator: Coordinator;
  runId: string;
  dataDir: string;
  clusterKey: Uint8Array;
  broker: BrokerSettings;
  /** Given when the one node shares this process. */
  sharedBus: OpenBus | undefined;
  checkpoints: LocalNodeOrder['checkpoints'];
  keepStdout: boolean;
  watchdog: WatchdogSettings;
  log: Logger;
}

/** Every process notices the same outage of the broker, which the user needs to hear of once. */
export function withoutEchoes(log: Logger): Logger {
  const repeats = new Throttle(systemClock, 1, SAME_NEWS_MS);
  return (level, message) => void (repeats.admits(message) && log(level, message));
}

/** The nodes that a run starts itself. */
export class LocalNodes {
  private readonly supervisors = new Map<Member, Supervisor>();
  private inProcess: Promise<{ stop(): Promise<void> }> | undefined;

  constructor(
    private readonly options: LocalNodesOptions,
    private links: LinkSpec[],
  ) {}

  async start(): Promise<void> {
    const { coordinator, sharedBus: openBus, broker, log, watchdog } = this.options;
    const members = [...coordinator.membership.members.values()].filter(({ spec }) => !spec.remote);
    if (!openBus) return members.forEach((member) => this.add(member));
    const node = {
      ...this.optionsFor(members[0]!),
      onFatal: (message: string) => coordinator.fault(message),
    };
    await (this.inProcess = import('../../worker/system.js').then(({ startNode }) =>
      startNode(node, {
        broker,
        openBus,
        log,
        watchdog,
        checkpoints: openCheckpoints(...this.options.checkpoints),
      }),
    ));
  }

  add(member: Member): Member {
    const { coordinator, broker, log, keepStdout, checkpoints } = this.options;
    const order = { node: this.optionsFor(member), broker, links: this.links, checkpoints };
    const supervisor = new Supervisor(order, {
      log,
      keepStdout,
      hangFile: this.options.watchdog.hangFile,
      isGivenUp: () => member.state === 'down' && coordinator.endpoint.connected,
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
    for (const supervisor of this.supervisors.values()) supervisor.setLinks(links);
  }

  async stop(): Promise<void> {
    const nodes = [...this.supervisors.values(), await this.inProcess];
    await Promise.all(nodes.flatMap((node) => node?.stop() ?? []));
  }

  private optionsFor({ spec: { id, tags, settings } }: Member): LocalNodeOrder['node'] {
    const { runId, coordinator, dataDir, clusterKey } = this.options;
    const local = { address: `local/${runId}/${id}`, coordinator: coordinator.endpoint.self.address };
    return { id, tags, settings, dataDir, clusterKey, local };
  }
}
