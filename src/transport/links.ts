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

/**
 * By node: the direct link to that node if there is one, or else the chain of links with the least delay. A node that no chain
 * reaches is absent. `via` is the first hop.
 */
export function pathsFrom(start: string, links: readonly LinkSpec[]): Map<string, Path & { via: string }> {
  const hops = links.flatMap(({ from, to, delayMs = 0, mbps = Infinity }) => [
    { from, to, delayMs, mbps },
    { from: to, to: from, delayMs, mbps },
  ]);
  const own = hops.filter(({ from }) => from === start);
  const direct = own.map(({ to, delayMs, mbps }) => [to, { delayMs, mbps, via: to }] as const);
  const paths = new Map(direct);
  for (let improved = true; improved;) {
    improved = false;
    for (const { from, to, delayMs, mbps } of hops) {
      const before = paths.get(from);
      if (!before || to === start || before.delayMs + delayMs >= (paths.get(to)?.delayMs ?? Infinity))
        continue;
      paths.set(to, {
        delayMs: before.delayMs + delayMs,
        mbps: Math.min(before.mbps, mbps),
        via: before.via,
      });
      improved = true;
    }
  }
  return new Map([...paths, ...direct]);
}
