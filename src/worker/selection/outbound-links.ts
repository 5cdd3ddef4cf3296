// The links that leave this node, as selection sees them: each path that has been timed, and the cluster file's links on it.
import type { LinkName, LinkReading } from '../../selection/observation.js';
import type { Endpoint } from '../../transport/endpoint.js';
import type { Flow } from '../../transport/link-estimator.js';

/** The way to one other node. */
export interface Route {
  flows: Iterable<Flow>;
  links: LinkReading[];
}

export function routesFrom(endpoint: Endpoint): Route[] {
  return endpoint.links.map(([address, link]) => {
    const { mbps = Infinity, saturated } = link.estimate();
    const learnt: LinkReading = {
      name: `the link to ${address.slice(address.lastIndexOf('/') + 1)}`,
      mbps,
      backlogBytes: saturated ? link.backlogBytes : 0,
      sentBytes: link.queuedBytes === 0 ? link.sent.bytes - link.sent.paddingBytes : undefined,
    };
    const declared = endpoint.declaredLinks(address).map(({ from, to, mbps = Infinity }) => {
      const name: LinkName = `the link between ${from} and ${to}`;
      return { name, mbps };
    });
    return { flows: link.flows, links: [learnt, ...declared] };
  });
}

/** Routes may share a declared link, which counts once. */
export const linksOn = (routes: readonly Route[]): LinkReading[] => [
  ...new Map(routes.flatMap(({ links }) => links).map((link) => [link.name, link])).values(),
];
