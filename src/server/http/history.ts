// The route of a job's history.
import { UsageError } from '../../platform/errors.js';
import type { Range } from '../history/history.js';
import { MINUTE_MS } from '../history/points.js';
import type { Job } from '../job/job.js';
import { json, type Reply } from './reply.js';
import type { RouteRequest } from './routes.js';

const DEFAULT_SPAN_MS = 60 * MINUTE_MS;

function numberIn(query: URLSearchParams, name: string, meaning: string): number | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  if (/^\d{1,16}(\.\d+)?$/.test(text)) return Number(text);
  throw new UsageError(`${name} must be ${meaning}`);
}

function rangeIn(query: URLSearchParams): Range {
  const [time, minutes] = [
    'a time in ms since 1970, such as 1700000000000',
    'whole minutes in ms, such as 60000',
  ];
  const to = numberIn(query, 'to', time);
  const from = numberIn(query, 'from', time) ?? (to ?? Date.now()) - DEFAULT_SPAN_MS;
  const stepMs = numberIn(query, 'step', minutes);
  if (to !== undefined && from > to) throw new UsageError('from must not be after to');
  if (stepMs === 0 || (stepMs ?? 0) % MINUTE_MS) throw new UsageError(`step must be ${minutes}`);
  return { from, to: to ?? Date.now(), stepMs };
}

export async function historyReply(job: Job, { query }: RouteRequest): Promise<Reply> {
  return json(await job.history.read(rangeIn(query)));
}
