// The routes of sensors, of a step's recent tuples and of a sink's results. Each request goes on to the nodes.
import type { NameQuery } from '../../protocol/taps.js';
import type { Job } from '../job/job.js';
import { json } from './reply.js';
import type { Routes } from './routes.js';

const PAGE = { sensors: 50, fields: 200, samples: 20, lines: 8 };
/** No name is longer. */
const MAX_SEARCH = 1_024;

const searchIn = (query: URLSearchParams): string => (query.get('search') ?? '').slice(0, MAX_SEARCH);

function namesIn(query: URLSearchParams, limit: number): NameQuery {
  return { search: searchIn(query), after: query.get('after') ?? undefined, limit };
}

export const TAP_ROUTES: Routes<Job> = {
  '/api/sensors': async ({ coordinator }, { query }) =>
    json(await coordinator.taps.findSensors(namesIn(query, PAGE.sensors))),
  // The name is in the query, because a browser would drop a name such as `..` from a path.
  '/api/sensor': async ({ coordinator }, { query }) =>
    json(await coordinator.taps.readSensor(query.get('name') ?? '', namesIn(query, PAGE.fields))),
  '/api/samples/:step': async ({ coordinator }, { params }) =>
    json(await coordinator.taps.readSamples(params.step!, PAGE.samples)),
  '/api/results/:sink': async ({ coordinator }, { params, query }) => {
    const [measure, search] = [query.get('measure') ?? undefined, searchIn(query)];
    return json(
      await coordinator.taps.readResults({ sink: params.sink!, measure, search, limit: PAGE.lines }),
    );
  },
};
