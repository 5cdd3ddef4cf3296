// The routes of queryable state.
import { UsageError } from '../../platform/errors.js';
import { NotFound, PAGE_KEYS, type StateQueries, StateUnavailable } from '../../state/query/queries.js';
import type { Job } from '../job/job.js';
import { hasEnded } from '../job/state.js';
import { json, plain, type Reply } from './reply.js';
import type { RouteRequest } from './routes.js';

/** How long a stopped job's checkpoint stays open for the next page. */
const KEPT_OPEN_MS = 10_000;
const opened = new WeakMap<Job, { after: Job['lastReport']; queries: StateQueries }>();

export async function stateOf(job: Job): Promise<StateQueries> {
  const { execution, state, lastReport } = job;
  if (execution) return execution.coordinator.state;
  if (!hasEnded(state)) throw new StateUnavailable(`the topology is ${state}`);
  const known = opened.get(job);
  if (known && known.after === lastReport) return known.queries;
  const { queryLastCheckpoint } = await import('../job/stored-state.js');
  const queries = await queryLastCheckpoint(job.store.blobs);
  opened.set(job, { after: lastReport, queries });
  setTimeout(() => opened.delete(job), KEPT_OPEN_MS).unref();
  return queries;
}

export function limitOf(text: string | null): number | undefined {
  if (text === null) return undefined;
  if (/^[1-9]\d*$/.test(text) && Number(text) <= PAGE_KEYS.most) return Number(text);
  throw new UsageError(`limit must be a whole number from 1 to ${PAGE_KEYS.most}`);
}

/** With no step, the steps that have state. With no key, a page of the step's keys. */
export async function stateReply(job: Job, { params, query }: RouteRequest): Promise<Reply> {
  const { step, key = query.get('key') } = params;
  try {
    const state = await stateOf(job);
    if (step === undefined) return json({ steps: state.steps });
    if (key !== null) return json(await state.get(step, key));
    const [prefix, cursor] = [query.get('prefix') ?? '', query.get('cursor') || undefined];
    return json(await state.list(step, { prefix, cursor, limit: limitOf(query.get('limit')) }));
  } catch (error) {
    if (error instanceof NotFound) return plain(404, error.message);
    if (error instanceof StateUnavailable) return plain(503, error.message, { 'retry-after': '1' });
    throw error;
  }
}
