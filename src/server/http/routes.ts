// The routes that only read. `:name` in a pattern matches one segment of the path, and a last `*name` all the
// rest. The route gets them decoded. A route that throws a `UsageError` answers 400.
import type { JobManager } from '../job-manager.js';
import type { Job } from '../job/job.js';
import { jobNameOf } from '../job/status.js';
import { UsageError } from '../../platform/errors.js';
import type { Status } from '../../protocol/status.js';
import { page } from '../dashboard/assets.js';
import { whyNotReady, whyUnhealthy } from '../dashboard/page/readiness.js';
import { topologyCards } from '../dashboard/topology-cards.js';
import { alertsReply } from './alerts.js';
import { historyReply } from './history.js';
import { DEAD_LETTER_ROUTES } from './dead-letters.js';
import { json, plain, type Reply } from './reply.js';
import { stateReply } from './state.js';
import { TAP_ROUTES } from './taps.js';

export interface RouteRequest {
  params: Record<string, string>;
  query: URLSearchParams;
}

export type Routes<Target> = Record<
  string,
  (target: Target, request: RouteRequest) => Reply | Promise<Reply>
>;

/** Below `/topologies/NAME`, and under `run` also at the root. */
export const JOB_ROUTES: Routes<Job> = {
  '/': () => page('index.html'),
  '/api/status': (job) => json(job.status()),
  '/api/history': historyReply,
  '/api/alerts': alertsReply,
  '/api/state': stateReply,
  '/api/state/:step': stateReply,
  '/api/state/:step/*key': stateReply,
  ...TAP_ROUTES,
  ...DEAD_LETTER_ROUTES,
  '/healthz': (job) => health(faultsOf(job.status())),
  '/metrics': (job) => metrics([job.status()]),
};

export const SERVER_ROUTES: Routes<JobManager> = {
  '/': () => page('topologies.html'),
  '/api/overview': (manager) => json(topologyCards(manager)),
  '/api/topologies': (manager) => json(manager.list()),
  '/healthz': (manager) => health(faultsOfAll(manager)),
  // The label is the job's full name, since a topology may run both on real and on simulated input.
  '/metrics': ({ jobs }) => metrics([...jobs].map(([topology, job]) => ({ ...job.status(), topology }))),
};

const isParameter = (part: string): boolean => /^[:*]/.test(part);

/** Finds the route for a path, and binds it to its target. */
export function matchRoute<Target>(routes: Routes<Target>, target: Target, path: string) {
  for (const [pattern, route] of Object.entries(routes)) {
    const parts = pattern.split('/');
    const segments = path.split('/');
    const last = parts.length - 1;
    if (parts[last]!.startsWith('*') && segments.length > last)
      segments.push(segments.splice(last).join('/'));
    const fits = (part: string, i: number): boolean => isParameter(part) || part === segments[i];
    if (parts.length !== segments.length || !parts.every(fits)) continue;
    const params = parts.flatMap((part, i): [string, string][] =>
      isParameter(part) ? [[part.slice(1), decodeURIComponent(segments[i]!)]] : [],
    );
    return async (query: URLSearchParams): Promise<Reply> => {
      try {
        return await route(target, { params: Object.fromEntries(params), query });
      } catch (error) {
        if (error instanceof UsageError) return plain(400, error.message);
        throw error;
      }
    };
  }
  return undefined;
}

async function metrics(statuses: Status[]): Promise<Reply> {
  const { exposition } = await import('./metrics.js');
  return { code: 200, ...(await exposition(statuses)) };
}

const health = (faults: string[]): Reply =>
  faults.length === 0 ? plain(200, 'ready') : plain(503, faults.join('\n'));

function faultsOf(status: Status): string[] {
  return [
    ...(status.ready ? [] : [`not ready: ${whyNotReady(status)}`]),
    ...(status.health.state === 'failing' ? [`failing: ${whyUnhealthy(status)}`] : []),
  ];
}

/** A topology that is stopped on request, or is being deployed, is no fault of the server's, unless it holds up publishers. */
function faultsOfAll(manager: JobManager): string[] {
  return manager.list().flatMap((summary) => {
    const [topology, { state, health }] = [jobNameOf(summary), summary];
    const job = manager.jobs.get(topology);
    if ((state === 'stopped' && health.state !== 'failing') || job?.store.record.pending) return [];
    const faults = job ? faultsOf(job.status()) : [`failing: ${whyUnhealthy({ health })}`];
    return faults.map((fault) => `${topology}: ${fault}`);
  });
}
