import type { Topology } from '../../api/graph.js';
import { hasLog, reachedFrom, type Region, stepOf, type Unit, unitsOf } from '../../api/execution-graph.js';
import type { Allotment } from '../allotment.js';
import type { LogAssignments } from '../log-assignments.js';
import type { Member } from '../member.js';
import type { PlacementRequest } from './placer.js';

/**
 * What can run on `nodes`. A region goes on without a log that is out of reach, since the log keeps its records.
 * It waits if any other task has nowhere to run, since that task's input would be lost.
 */
export function requestFor(
  topology: Topology,
  { units, driven, standalone }: Allotment,
  homes: LogAssignments,
  nodes: Member[],
): { request: PlacementRequest; runnable: Region[] } {
  const available = new Set<Member | undefined>(nodes);
  const nodesFor = (unit: Unit): Member[] => {
    if (hasLog(unit) || unit.copyOn) return available.has(homes.of(unit)) ? [homes.of(unit)!] : [];
    const { on } = stepOf(topology, unit);
    return on ? nodes.filter(({ tags }) => tags.includes(on)) : nodes;
  };
  const runnable = driven
    .map((region) =>
      reachedFrom(
        region,
        region.heads.filter((head) => nodesFor(head).length > 0),
      ),
    )
    .filter(({ heads, body }) => heads.length > 0 && body.every((unit) => nodesFor(unit).length > 0));

  const allowed = new Map(runnable.flatMap(unitsOf).map((unit) => [unit.id, nodesFor(unit)]));
  for (const [region, host] of standalone) {
    if (available.has(host)) for (const { id } of unitsOf(region)) allowed.set(id, [host]);
  }
  const present = units
    .filter(({ id }) => allowed.has(id))
    .map((unit) => ({ ...unit, inputs: unit.inputs.filter(({ from }) => allowed.has(from)) }));
  return { request: { units: present, allowed, nodes }, runnable };
}
