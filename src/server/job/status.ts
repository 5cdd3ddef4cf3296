import { prefixFor } from '../../api/simulated.js';
import { messageOf } from '../../platform/errors.js';
import type { Health, HealthProblem, Status } from '../../protocol/status.js';
import { partsOfName } from '../job-folder.js';
import type { Job } from './job.js';
import { isRunning, type JobState } from './state.js';

export interface JobStatus extends Status {
  /** The version that runs, or is being deployed. Null until one has been stored. */
  version: number | null;
  state: JobState;
}

/** A job in a list. */
export interface JobSummary {
  topology: string;
  /** Present only for a job on simulated input. */
  simulated?: boolean;
  version: number | null;
  state: JobState | 'standby';
  health: Health;
  /** On a standby: the server that runs the job. */
  leader?: string;
}

/** The name of a job's folder and of its routes. */
export const jobNameOf = ({ topology, simulated = false }: JobSummary): string =>
  prefixFor(simulated) + topology;

export function summaryOf({ topology, simulated, version, state, health }: JobSummary): JobSummary {
  return { topology, ...(simulated && { simulated }), version, state, health };
}

export function healthAfter(failure: Job['failure']): Health {
  if (!failure) return { state: 'ok', problems: [] };
  const { since, error } = failure;
  const message = messageOf(error);
  return { state: 'failing', problems: [{ kind: 'topology-failed', severity: 'failing', since, message }] };
}

/** `queueProblem` is asked only while the job has no execution, whose health would cover it. */
export function statusOf(job: Job, now: number, queueProblem: () => HealthProblem | undefined): JobStatus {
  const { state, failure, execution } = job;
  const { current = null, pending } = job.store.record;
  const status = execution?.coordinator.status() ?? idleStatus(job, now, queueProblem());
  const ready = status.ready && isRunning(state);
  // A failed job is failing until it runs again, also while it is being retried.
  const health = failure ? healthAfter(failure) : status.health;
  return { ...status, ready, health, version: pending?.entry.version ?? current, state };
}

/** The status of a job that has no execution. */
function idleStatus({ folder, lastReport }: Job, now: number, problem: HealthProblem | undefined): Status {
  const latency = { count: 0, p50: null, p99: null, max: null, mean: null };
  const { startedAt = 0, broker = '', inputs = [], events = [], deadLetters } = lastReport?.status ?? {};
  return {
    ready: false,
    health: { state: problem?.severity ?? 'ok', problems: problem ? [problem] : [] },
    ...partsOfName(folder.name),
    time: now,
    startedAt,
    broker,
    inputs,
    nodes: [],
    tasks: [],
    edges: [],
    links: [],
    logs: [],
    regions: [],
    plan: { algorithm: 'none', cost: 0, iterations: 0 },
    latency,
    recentLatency: latency,
    lastLatency: latency,
    sinks: [],
    events,
    rejected: [],
    deadLetters: deadLetters ?? { count: 0, bytes: 0, maxBytes: 0, evicted: 0 },
  };
}
