import { pause, within } from '../platform/clock.js';
import type { LogStatus } from '../protocol/status.js';
import type { Endpoint } from '../transport/endpoint.js';
import type { MetricsAggregator } from './metrics-aggregator.js';
import type { Member } from './member.js';
import type { Membership } from './membership.js';
import type { WorkerSession } from './worker-session.js';
import type { Leadership } from './leadership.js';
import type { Timeline } from './timeline.js';

const FAREWELL_MS = 3_000;
/** A node must stop its regions, and send their state over what may be a slow link. */
const WITHDRAW_MS = 60_000;

export interface ShutdownHost {
  readonly term: Leadership | undefined;
  readonly endpoint: Endpoint;
  readonly membership: Membership;
  readonly timeline: Timeline;
  readonly ledger: MetricsAggregator;
  readonly simulated: boolean;
}

/** The end of a coordinator's run. */
export class Shutdown {
  /** By node and log. */
  private readonly lastLogs = new Map<string, LogStatus>();

  constructor(private readonly host: ShutdownHost) {}

  /** Gives the logs as the nodes last reported them. */
  async run(drainMs: number, withdraw: boolean): Promise<LogStatus[]> {
    const { term, endpoint, membership, simulated } = this.host;
    term?.reconciler.stop();
    if (!endpoint.connected)
      for (const member of this.members) membership.lose(member, 'the broker is out of reach');

    await this.askEach(async ({ spec }, { connection }) => {
      if (!spec.remote || simulated || withdraw) await connection.call('closeSources', null);
    });
    await term?.regions.stop(drainMs);
    if (withdraw) await this.withdraw();
    await this.askEach(async (member, session) => {
      await this.takeReport(member, session);
      session.connection.notify('dismiss', null);
    });
    // A turn, for the dismissals to be sent.
    await pause(endpoint.clock, 0);
    membership.close();
    await Promise.all([term?.placer.close(), endpoint.close()]);
    return [...this.lastLogs.values()];
  }

  private get members(): Member[] {
    return [...this.host.membership.members.values()];
  }

  private async takeReport({ id: node, peer }: Member, { connection }: WorkerSession): Promise<void> {
    const { ledger, endpoint } = this.host;
    const report = await connection.call('report', null);
    if (!report) return;
    ledger.record(node, peer!.incarnation, report.totals, endpoint.clock.monotonic());
    for (const log of report.logs) this.lastLogs.set(`${node} ${log.id}`, { ...log, node });
  }

  /** Leaves the remote nodes nothing to do. A later run takes up their state and logs where they stopped. */
  private async withdraw(): Promise<void> {
    const { term, timeline } = this.host;
    const left = new Set(this.members.filter(({ spec }) => spec.remote));
    await this.askEach(async (member, session) => {
      if (!left.has(member) || !session.held || !session.isAdmitted || session.busy) return;
      // Its logs are about to close.
      await this.takeReport(member, session);
      await term!.reconciler.relieve(session);
      left.delete(member);
      timeline.add({ kind: 'node', node: member.id, message: `withdrawn from node ${member.id}` });
    }, WITHDRAW_MS);
    for (const { id } of left)
      timeline.add({ kind: 'warning', message: `node ${id} is out of reach, and keeps the topology` });
  }

  /** A node that does not answer in time is given up, so that it cannot hold up the end of the run. */
  private async askEach(
    ask: (member: Member, session: WorkerSession) => Promise<void>,
    leastMs = FAREWELL_MS,
  ): Promise<void> {
    const { endpoint, membership } = this.host;
    const asking = this.members.map(async (member) => {
      if (!member.session?.confirmed) return;
      const patienceMs = Math.max(leastMs, member.spec.remote ? member.settings.timeoutMs : 0);
      await within(endpoint.clock, patienceMs, ask(member, member.session), Error).catch(() =>
        membership.lose(member, 'it did not answer'),
      );
    });
    await Promise.all(asking);
  }
}
