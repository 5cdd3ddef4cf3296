import type { Graph } from '../../api/graph.js';
import { hasLog, reachedFrom, type Region, stepOf, type Unit, unitsOf } from '../../api/execution-graph.js';
import type { JobAssignment } from './job-assignment.js';
import type { LogAssignments } from './log-assignments.js';
import type { Member } from '../membership/member.js';
import type { PlacementRequest } from '../placement/placer.js';

/**
 * What can run on `nodes`. A region runs without an unreachable log, since that log keeps its records.
 * The region waits if any other task has nowhere to run, since that task's input would be lost.
 */
export function requestFor(
  topology: Graph,
  { units, coordinated, standalone }: JobAssignment,
  logs: LogAssignments,
  nodes: Member[],
): { request: PlacementRequest; runnable: Region[] } {
  const available = new Set<Member | undefined>(nodes);
  const nodesFor = (unit: Unit): Member[] => {
    if (hasLog(unit) || unit.copyOn) return available.has(logs.of(unit)) ? [logs.of(unit)!] : [];
    const { on } = stepOf(topology, unit);
    return on ? nodes.filter(({ tags }) => tags.includes(on)) : nodes;
  };
  const runnable = coordinated
    .map((region) =>
      reachedFrom(
        region,
        region.heads.filter((head) => nodesFor(head).length > 0),
      ),
    )
    .filter(({ heads, body }) => heads.length > 0 && body.every((unit) => nodesFor(unit).length > 0));

  const allowed = new Map(runnable.flatMap(unitsOf).map((unit) => [unit.id, nodesFor(unit)]));
  for (const [region, driver] of standalone) {
    if (available.has(driver)) for (const { id } of unitsOf(region)) allowed.set(id, [driver]);
  }
  const present = units
    .filter(({ id }) => allowed.has(id))
    .map((unit) => ({ ...unit, inputs: unit.inputs.filter(({ from }) => allowed.has(from)) }));
  const fedOnNodes = new Set([...standalone.keys()].flatMap(({ body }) => body.map(({ id }) => id)));
  return { request: { units: present, allowed, standalone: fedOnNodes, nodes }, runnable };
}
