// Shared by the page and by `/healthz`.
import type { Status } from '../../../protocol/status.js';

const MAX_CAUSES = 4;

export function whyNotReady({ nodes, tasks, regions, logs }: Status): string {
  if (tasks.length === 0 && nodes.length === 0) return 'the topology is not running';
  const unplaced = new Set(tasks.filter(({ node }) => node === null).map(({ operator }) => operator));
  const causes = [
    ...nodes.filter(({ state }) => state !== 'up').map(({ id, state }) => `node ${id} is ${state}`),
    ...(unplaced.size > 0 ? [`no node runs ${abridge([...unplaced], ', ')}`] : []),
    ...logs.filter(({ connected }) => !connected).map(({ id }) => `${id} is not connected to its input`),
    ...regions.filter(({ state }) => state !== 'running').map(({ id, state }) => `region ${id} is ${state}`),
  ];
  return abridge(causes, '; ') || 'the run is starting or stopping';
}

export function whyUnhealthy({ health }: Pick<Status, 'health'>): string {
  const worst = health.problems.filter(({ severity }) => severity === health.state);
  return abridge([...new Set(worst.map(({ message }) => message))], '; ');
}

function abridge(items: string[], separator: string): string {
  const more = items.length - MAX_CAUSES;
  return [...items.slice(0, MAX_CAUSES), ...(more > 0 ? [`and ${more} more`] : [])].join(separator);
}
