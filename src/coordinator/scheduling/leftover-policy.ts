// Decides whether a changed topology may leave data behind, and tells the user what and why.
import { FreshetError } from '../../platform/errors.js';
import type { Leftover } from '../../protocol/membership.js';
import type { Graph } from '../../api/graph.js';
import { stepNameOf } from '../../api/execution-graph.js';
import { currentStepOf } from '../../api/renames.js';

export interface LeftoverPolicy {
  /** The steps whose leftovers are deleted. */
  discard: readonly string[];
  /** Keep other leftovers with a warning, instead of refusing the topology. */
  onlyWarn: boolean;
}

export interface LocatedLeftover extends Leftover {
  /** The remote node that holds the data. */
  node?: string;
  isLog?: boolean;
  /** Refused even under `onlyWarn`. */
  cannotStay?: boolean;
}

export class UpgradeRefused extends FreshetError {}

/** Throws `UpgradeRefused` unless the policy allows every leftover, and then warns of each. */
export function enforcePolicy(
  topology: Graph,
  { discard, onlyWarn }: LeftoverPolicy,
  leftovers: LocatedLeftover[],
  warn: (message: string) => void,
): void {
  const isDiscarded = ({ unit }: Leftover): boolean => discard.includes(stepNameOf(unit));
  const refused = leftovers.filter((each) => !isDiscarded(each) && (!onlyWarn || each.cannotStay));
  if (refused.length > 0) throw new UpgradeRefused(describeRefusal(topology, refused));
  for (const leftover of leftovers) {
    const outcome = isDiscarded(leftover) ? 'discarded' : 'kept, and used again if the step returns';
    warn(`${describeLeftover(leftover)}; that is ${outcome}`);
  }
}

function describeLeftover({ unit, what, cause, node }: LocatedLeftover): string {
  return `"${unit}" leaves ${what}${node ? ` on node ${node}` : ''}, since ${cause}`;
}

function describeRemedies(topology: Graph, name: string, leftovers: LocatedLeftover[]): string {
  const logs = leftovers.filter(({ isLog }) => isLog);
  const stop = logs.some(({ node }) => node) ? ', and stop it with --withdraw' : '';
  return [
    currentStepOf(topology, name)
      ? 'To keep that, undo the change'
      : `If the step was renamed, give it { was: '${name}' }`,
    ...(logs.length > 0
      ? [`to have the records read, run the version before until it has caught up${stop}`]
      : []),
    `to delete what is left, run with --discard ${name}`,
  ].join('; ');
}

function describeRefusal(topology: Graph, leftovers: LocatedLeftover[]): string {
  const names = new Set(leftovers.map(({ unit }) => stepNameOf(unit)));
  const sentences = [...names].flatMap((name) => {
    const own = leftovers.filter(({ unit }) => stepNameOf(unit) === name);
    return [...own.map(describeLeftover), describeRemedies(topology, name, own)];
  });
  return `this version of "${topology.name}" is refused, since it would leave data behind. ${sentences.join('. ')}`;
}
