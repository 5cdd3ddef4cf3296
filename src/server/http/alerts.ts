// The route of open alerts. They are read from the steps' state.
import type { OpenAlert } from '../../api/parts.js';
import { type StateQueries, StateUnavailable } from '../../state/query/queries.js';
import type { Job } from '../job/job.js';
import { json, type Reply } from './reply.js';
import type { RouteRequest } from './routes.js';
import { limitOf } from './state.js';

const USUAL_LIMIT = 100;

export interface ListedAlert extends OpenAlert {
  key: string;
  /** The node of this copy of an `onEach` step. */
  node?: string;
}

export interface StepAlerts {
  step: string;
  alerts: ListedAlert[];
  /** The step has more than the limit. */
  truncated?: true;
  /** Why the list may be out of date or incomplete. */
  warning?: string;
}

export async function alertsReply(job: Job, { query }: RouteRequest): Promise<Reply> {
  const [prefix, limit] = [query.get('prefix') ?? '', limitOf(query.get('limit')) ?? USUAL_LIMIT];
  const steps = new Set(job.status().tasks.flatMap((task) => ('alerts' in task ? task.operator : [])));
  const lists = [...steps].map((step) => alertsOf(job.coordinator.state, step, prefix, limit));
  return json({ steps: await Promise.all(lists) });
}

async function alertsOf(state: StateQueries, step: string, prefix: string, limit: number) {
  const found: StepAlerts = { step, alerts: [] };
  let cursor: string | undefined;
  try {
    do {
      const page = await state.list(step, {
        alerts: true,
        prefix,
        limit: limit - found.alerts.length,
        cursor,
      });
      for (const { key, node, value } of page.entries)
        found.alerts.push({ ...(value as OpenAlert), key, node });
      found.warning ??= page.warning;
      cursor = page.cursor;
    } while (cursor && found.alerts.length < limit);
    if (cursor) found.truncated = true;
  } catch (error) {
    if (!(error instanceof StateUnavailable)) throw error;
    found.warning = error.message;
  }
  return found;
}
