// The links of a cluster file, and the paths that they form between nodes.

/** A link carries both directions. */
export interface LinkSpec {
  from: string;
  to: string;
  delayMs?: number;
  mbps?: number;
}

/** `delayMs` is one-way. `mbps` is infinite where there is no limit. */
export interface Path {
  delayMs: number;
  mbps: number;
}

/** One direction of a link. */
export type Hop = Required<LinkSpec>;

export interface Chain extends Path {
  hops: Hop[];
}

/**
 * By node: the direct link to that node if there is one, or else the chain of links with the least delay. A node that no chain
 * reaches is absent.
 */
export function pathsFrom(start: string, links: readonly LinkSpec[]): Map<string, Chain> {
  const hops = links.flatMap(({ from, to, delayMs = 0, mbps = Infinity }) => [
    { from, to, delayMs, mbps },
    { from: to, to: from, delayMs, mbps },
  ]);
  const own = hops.filter(({ from }) => from === start);
  const direct = own.map((hop): [string, Chain] => [
    hop.to,
    { delayMs: hop.delayMs, mbps: hop.mbps, hops: [hop] },
  ]);
  const paths = new Map(direct);
  for (let improved = true; improved;) {
    improved = false;
    for (const hop of hops) {
      const before = paths.get(hop.from);
      if (!before || hop.to === start) continue;
      const delayMs = before.delayMs + hop.delayMs;
      if (delayMs >= (paths.get(hop.to)?.delayMs ?? Infinity)) continue;
      paths.set(hop.to, { delayMs, mbps: Math.min(before.mbps, hop.mbps), hops: [...before.hops, hop] });
      improved = true;
    }
  }
  return new Map([...paths, ...direct]);
}
