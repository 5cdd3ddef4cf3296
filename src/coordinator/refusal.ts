// How the user is told of what a changed topology would leave behind.
import type { Leftover } from '../protocol/membership.js';
import type { Topology } from '../api/graph.js';
import { stepNameOf } from '../api/execution-graph.js';
import { heirOf } from '../api/renames.js';

export interface PlacedLeftover extends Leftover {
  /** The remote node that has it. */
  node?: string;
  isLog?: boolean;
  cannotStay?: boolean;
}

export function describeLeftover({ unit, what, cause, node }: PlacedLeftover): string {
  return `"${unit}" leaves ${what}${node ? ` on node ${node}` : ''}, since ${cause}`;
}

function waysForward(topology: Topology, name: string, leftovers: PlacedLeftover[]): string {
  const logs = leftovers.filter(({ isLog }) => isLog);
  const stop = logs.some(({ node }) => node) ? ', and stop it with --withdraw' : '';
  return [
    heirOf(topology, name)
      ? 'To keep that, undo the change'
      : `If the step was renamed, give it { was: '${name}' }`,
    ...(logs.length > 0
      ? [`to have the records read, run the version before until it has caught up${stop}`]
      : []),
    `to delete what is left, run with --discard ${name}`,
  ].join('; ');
}

export function refusalOf(topology: Topology, leftovers: PlacedLeftover[]): string {
  const names = new Set(leftovers.map(({ unit }) => stepNameOf(unit)));
  const sentences = [...names].flatMap((name) => {
    const own = leftovers.filter(({ unit }) => stepNameOf(unit) === name);
    return [...own.map(describeLeftover), waysForward(topology, name, own)];
  });
  return `this version of "${topology.name}" is refused, since it would leave data behind. ${sentences.join('. ')}`;
}
