import { isDeepStrictEqual } from 'node:util';
import { type NodeSpec, tagsOf } from '../../coordinator/membership/cluster.js';
import type { JobVersion } from './version.js';

/** For each source step, the local nodes that would have its logs. */
function sourceNodes({ topology }: JobVersion, nodes: NodeSpec[]): Map<string, unknown> {
  const having = (tag: string | undefined): string[] =>
    nodes
      .filter(({ id, tags, remote }) => !remote && (tag === undefined || tagsOf(id, tags).includes(tag)))
      .map(({ id }) => id);
  const sources = topology.steps.filter(({ kind }) => kind === 'source');
  return new Map(
    sources.map(({ name, on, onEach }) => [name, onEach ? having(onEach) : { one: having(on)[0] }]),
  );
}

/**
 * The source steps that can go on logging while `next` takes over from `current`, which runs on `nodes`. A source
 * that is removed, renamed or moved must close first: its log is drained, or opened by another process.
 */
export function sourcesKeptBy(next: JobVersion, current: JobVersion, nodes: NodeSpec[]): string[] {
  if (next.config.fresh || next.config.simulate) return [];
  const after = sourceNodes(next, next.cluster.nodes);
  return [...sourceNodes(current, nodes)]
    .filter(([name, before]) => isDeepStrictEqual(before, after.get(name)))
    .map(([name]) => name);
}
