// The topology on the nodes that the cluster now has: its units and regions, and which node must do what.
import type { Assignment } from '../protocol/membership.js';
import type { Topology } from '../api/graph.js';
import {
  expand,
  hasLog,
  type Region,
  regionsOf,
  stepOf,
  type Unit,
  unitsOf,
} from '../api/execution-graph.js';
import type { LogAssignments } from './log-assignments.js';
import type { Member } from './member.js';

export interface Allotment {
  units: Unit[];
  /** The regions that the coordinator drives. */
  driven: Region[];
  /** The others, with the node that drives each. */
  standalone: Map<Region, Member>;
  duties: Map<Member, Assignment>;
}

export function unitsOn(topology: Topology, members: readonly Member[]): Unit[] {
  const nodesWith = (tag: string): string[] =>
    members.filter(({ tags }) => tags.includes(tag)).map(({ id }) => id);
  return expand(topology, (tag) => nodesWith(tag).sort());
}

export function allot(
  topology: Topology,
  units: Unit[],
  members: readonly Member[],
  homes: LogAssignments,
): Allotment {
  const duties = new Map(
    members.map((member): [Member, Assignment] => [member, { logs: [], standalone: [] }]),
  );
  for (const unit of units) {
    const home = hasLog(unit) && homes.of(unit);
    if (home) duties.get(home)?.logs.push({ ...unit, inputs: undefined } as Assignment['logs'][number]);
  }
  const allotment: Allotment = { units, driven: [], standalone: new Map(), duties };
  for (const region of regionsOf(units)) {
    const host = homes.of(region.heads[0]!);
    if (host && standsAlone(topology, region, host, homes)) {
      allotment.standalone.set(region, host);
      duties.get(host)?.standalone.push(region);
    } else {
      allotment.driven.push(region);
    }
  }
  return allotment;
}

/** All of it is pinned to one remote node, and would stay so however many gateways joined. */
function standsAlone(topology: Topology, region: Region, host: Member, homes: LogAssignments): boolean {
  const isCopy = !!region.heads[0]!.copyOn;
  const isPinnedThere = (unit: Unit): boolean => {
    if (!!unit.copyOn !== isCopy) return false;
    if (isCopy || hasLog(unit)) return homes.of(unit) === host;
    const { on } = stepOf(topology, unit);
    return on !== undefined && host.tags.includes(on);
  };
  return host.spec.remote && unitsOf(region).every(isPinnedThere);
}
