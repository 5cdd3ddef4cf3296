// What the page at the root of a server shows of each topology.
import type { JobManager } from '../job-manager.js';
import type { VersionEntry } from '../job/job-store.js';
import { jobNameOf, type JobSummary } from '../job/status.js';
import { whyNotReady } from './page/readiness.js';
import { sum } from './page/sums.js';
import { alertsIn } from './page/trouble.js';

export interface TopologyCard extends JobSummary {
  /** The name in the job's routes. */
  name: string;
  whyNotReady?: string;
  alerts: number;
  inputRate: number;
  deadLetters: number;
  /** Oldest first. Absent unless this server hosts the job, which otherwise has no page. */
  versions?: Pick<VersionEntry, 'version' | 'deployedAt' | 'source'>[];
}

export function topologyCards(manager: JobManager): TopologyCard[] {
  return manager.list().map((summary) => {
    const name = jobNameOf(summary);
    const job = manager.jobs.get(name);
    const status = job?.status();
    const tasks = status?.tasks ?? [];
    const isAnswering = status?.ready && status.nodes.every(({ state }) => state !== 'suspect');
    return {
      ...summary,
      name,
      whyNotReady: status && !isAnswering ? whyNotReady(status) : undefined,
      alerts: alertsIn(tasks),
      inputRate: sum(tasks.map(({ kind, inputRate }) => (kind === 'source' ? inputRate : 0))),
      deadLetters: status?.deadLetters.count ?? 0,
      versions: job?.store.record.versions.map(({ version, deployedAt, source }) => ({
        version,
        deployedAt,
        source,
      })),
    };
  });
}
