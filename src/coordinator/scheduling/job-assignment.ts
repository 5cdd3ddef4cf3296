// Expands a topology over the current nodes, and assigns each node its logs and standalone regions.
import type { Assignment } from '../../protocol/membership.js';
import type { Graph } from '../../api/graph.js';
import {
  expand,
  hasLog,
  type Parallelism,
  type Region,
  regionsOf,
  scaleRegion,
  scaleUnits,
  stepOf,
  type Unit,
  unitsOf,
} from '../../api/execution-graph.js';
import type { LogAssignments } from './log-assignments.js';
import type { Member } from '../membership/member.js';

export interface JobAssignment {
  units: Unit[];
  /** The regions that the coordinator drives. */
  coordinated: Region[];
  /** The regions that a node drives by itself, with that node. */
  standalone: Map<Region, Member>;
  byNode: Map<Member, Assignment>;
}

export function unitsOn(topology: Graph, members: readonly Member[]): Unit[] {
  const nodesWith = (tag: string): string[] =>
    members.filter(({ tags }) => tags.includes(tag)).map(({ id }) => id);
  return expand(topology, (tag) => nodesWith(tag).sort());
}

export function assignJob(
  topology: Graph,
  units: Unit[],
  members: readonly Member[],
  logs: LogAssignments,
): JobAssignment {
  const byNode = new Map(
    members.map((member): [Member, Assignment] => [member, { logs: [], standalone: [] }]),
  );
  for (const unit of units) {
    const owner = hasLog(unit) && logs.of(unit);
    if (owner) byNode.get(owner)?.logs.push({ ...unit, inputs: undefined } as Assignment['logs'][number]);
  }
  const assignment: JobAssignment = { units, coordinated: [], standalone: new Map(), byNode };
  for (const region of regionsOf(units)) {
    const driver = logs.of(region.heads[0]!);
    if (driver && isStandalone(topology, region, driver, logs)) {
      assignment.standalone.set(region, driver);
      byNode.get(driver)?.standalone.push(region);
    } else {
      assignment.coordinated.push(region);
    }
  }
  return assignment;
}

/** A node stores its assignment, so that keeps the stated numbers of instances. */
export function scaleAssignment(
  { units, coordinated, standalone, byNode }: JobAssignment,
  chosen: Parallelism,
): JobAssignment {
  return {
    units: scaleUnits(units, chosen),
    coordinated: coordinated.map((region) => scaleRegion(region, chosen)),
    standalone: new Map([...standalone].map(([region, node]) => [scaleRegion(region, chosen), node])),
    byNode,
  };
}

/** Whether the whole region is pinned to one remote node, and would stay so however many gateways joined. */
function isStandalone(topology: Graph, region: Region, driver: Member, logs: LogAssignments): boolean {
  const isCopy = !!region.heads[0]!.copyOn;
  const isPinnedThere = (unit: Unit): boolean => {
    if (!!unit.copyOn !== isCopy) return false;
    if (isCopy || hasLog(unit)) return logs.of(unit) === driver;
    const { on } = stepOf(topology, unit);
    return on !== undefined && driver.tags.includes(on);
  };
  return driver.spec.remote && unitsOf(region).every(isPinnedThere);
}
