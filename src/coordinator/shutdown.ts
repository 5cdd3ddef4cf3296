import { pause, within } from '../platform/clock.js';
import type { LogStatus } from '../protocol/status.js';
import type { Endpoint } from '../transport/endpoint.js';
import type { Member } from './membership/member.js';
import type { Membership } from './membership/membership.js';
import type { WorkerSession } from './membership/worker-session.js';
import type { JobScheduler } from './scheduling/job-scheduler.js';
import type { MetricsAggregator } from './status/metrics-aggregator.js';
import type { Timeline } from './status/timeline.js';

const ANSWER_MS = 3_000;
/** To withdraw, a node must stop its regions and send their state over what may be a slow link. */
const WITHDRAW_MS = 60_000;

interface Components {
  scheduler: JobScheduler | undefined;
  endpoint: Endpoint;
  membership: Membership;
  timeline: Timeline;
  metrics: MetricsAggregator;
}

export interface StopOptions {
  /** Takes the topology off the remote nodes. */
  withdraw?: boolean;
  /** With `withdraw`: those nodes also delete the topology's data. */
  deleteData?: boolean;
  /** The source steps that go on logging on local nodes, for the next version. */
  keepSources?: string[];
}

/** Ends a run in order: sources, regions, sessions, the connection. Returns the logs as last reported. */
export async function shutDown(
  { scheduler, endpoint, membership, timeline, metrics }: Components,
  {
    drainMs,
    withdraw,
    deleteData,
    keepSources = [],
    simulated,
  }: StopOptions & { drainMs: number; simulated: boolean },
): Promise<LogStatus[]> {
  const finalLogs = new Map<string, LogStatus>();
  scheduler?.stop();
  if (!endpoint.connected)
    for (const member of membership.all) membership.lose(member, 'the broker is out of reach');

  await askEach(ANSWER_MS, async ({ spec }, { connection }) => {
    if (!spec.remote || simulated || withdraw)
      await connection.call('closeSources', { except: spec.remote ? [] : keepSources });
  });
  await scheduler?.regions.stop(drainMs);
  if (withdraw) await withdrawFromRemoteNodes();
  await askEach(ANSWER_MS, async (member, session) => {
    await collectReport(member, session);
    session.connection.notify('dismiss', null);
  });
  // The dismissals are sent in the next turn of the event loop.
  await pause(endpoint.clock, 0);
  membership.close();
  await Promise.all([scheduler?.placer.close(), endpoint.close()]);
  return [...finalLogs.values()];

  async function collectReport({ id: node, peer }: Member, { connection }: WorkerSession): Promise<void> {
    const report = await connection.call('report', null);
    if (!report) return;
    metrics.record(node, peer!.incarnation, report.totals, endpoint.clock.monotonic());
    for (const log of report.logs) finalLogs.set(`${node} ${log.id}`, { ...log, node });
  }

  /** Gives the remote nodes an empty assignment. A later run resumes their state and logs. */
  async function withdrawFromRemoteNodes(): Promise<void> {
    const remaining = new Set(membership.all.filter(({ spec }) => spec.remote));
    await askEach(WITHDRAW_MS, async (member, session) => {
      if (!remaining.has(member) || !session.heldParts || !session.isAdmitted || session.busy) return;
      // The node's logs are about to close, so its last report will not list them.
      await collectReport(member, session);
      await scheduler!.ownership.assign(session, { logs: [], standalone: [] });
      for (const warning of deleteData ? await session.connection.call('deleteData', null) : [])
        timeline.add({ kind: 'warning', node: member.id, message: warning });
      remaining.delete(member);
      timeline.add({ kind: 'node', node: member.id, message: `withdrawn from node ${member.id}` });
    });
    for (const { id } of remaining)
      timeline.add({ kind: 'warning', message: `node ${id} is out of reach, and keeps the topology` });
  }

  /** A node that does not answer in time is declared lost, so that it cannot delay the end of the run. */
  async function askEach(minMs: number, ask: (member: Member, session: WorkerSession) => Promise<void>) {
    const requests = membership.all.map(async (member) => {
      if (!member.session?.confirmed) return;
      const timeoutMs = Math.max(minMs, member.spec.remote ? member.settings.timeoutMs : 0);
      await within(endpoint.clock, timeoutMs, ask(member, member.session), Error).catch(() =>
        membership.lose(member, 'it did not answer'),
      );
    });
    await Promise.all(requests);
  }
}
