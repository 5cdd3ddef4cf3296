import { FreshetError } from '../../platform/errors.js';
import type { NodeSettings } from '../../protocol/membership.js';
import type { Graph } from '../../api/graph.js';

export interface NodeSpec {
  id: string;
  tags: string[];
  /** Started by `freshet node`, and not by this run. */
  remote: boolean;
  settings: Partial<NodeSettings>;
}

export interface Cluster {
  nodes: NodeSpec[];
  /** Any node that has the cluster key may join, listed or not. */
  open: boolean;
  /** What the addresses of this server's local nodes start with. */
  localPrefix?: string;
}

/** A leader and its standby share a key and an address, so one's local nodes may reach the other's coordinator. */
export const isForeignNode = ({ localPrefix = '' }: Cluster, address: string): boolean =>
  address.startsWith('local/') && !address.startsWith(localPrefix);

/** A node's name is always one of its tags. */
export const tagsOf = (id: string, ...given: string[][]): string[] => [...new Set([...given.flat(), id])];

/**
 * The local nodes that no step asks for, which may start out dormant. A node with a step's tag either runs that step
 * or stands by for it. The first local node is needed in any case, to inspect and profile the machine.
 */
export function spareNodesOf(topology: Graph, nodes: readonly NodeSpec[]): string[] {
  const wanted = new Set(topology.steps.map(({ on, onEach }) => on ?? onEach));
  return nodes
    .filter(({ remote }) => !remote)
    .slice(1)
    .flatMap(({ id, tags }) => (tagsOf(id, tags).some((tag) => wanted.has(tag)) ? [] : id));
}

/** Throws if a step asks for a tag that no node has. In an open cluster, nodes for `onEach` may come later. */
export function checkTags(
  topology: Graph,
  nodes: readonly { id: string; tags: string[] }[],
  open: boolean,
): void {
  const known = new Set(nodes.flatMap(({ id, tags }) => tagsOf(id, tags)));
  for (const { name, on, onEach } of topology.steps) {
    const tag = on ?? (open ? undefined : onEach);
    if (tag === undefined || known.has(tag)) continue;
    throw new FreshetError(
      `step "${name}": no node has the tag "${tag}", only ${[...known].slice(0, 20).join(', ')}. ` +
        'List a node with it in a --cluster file, or use --nodes 1',
    );
  }
}
