import { quote } from './fields.js';
import { PlanningError, type Edge } from './problem.js';

/** The operators' ids, each after all of its predecessors. Throws at a cycle, and spells it out. */
export function topologicalOrder(ids: readonly string[], edges: readonly Edge[]): string[] {
  const predecessors = new Map(ids.map((id) => [id, new Set<string>()]));
  for (const { from, to } of edges) {
    const what = `the edge from ${quote(from)} to ${quote(to)}`;
    const unknown = [from, to].find((id) => !predecessors.has(id));
    if (unknown) throw new PlanningError(`${what} names an unknown operator ${quote(unknown)}`);
    if (predecessors.get(to)!.has(from)) throw new PlanningError(`${what} is given twice`);
    predecessors.get(to)!.add(from);
  }

  const order = new Set<string>();
  const trail: string[] = [];
  const visit = (id: string): void => {
    if (order.has(id)) return;
    if (trail.includes(id)) {
      const cycle = [...trail.slice(trail.indexOf(id)), id].reverse();
      throw new PlanningError(`the operators form a cycle: ${cycle.map(quote).join(' -> ')}`);
    }
    trail.push(id);
    predecessors.get(id)!.forEach(visit);
    order.add(trail.pop()!);
  };
  ids.forEach(visit);
  return [...order];
}
