// Locations that the user has chosen: a node for one task, or for all the tasks of a step.
import { FreshetError } from '../../platform/errors.js';
import { hasLog, taskIdsOf, type Unit } from '../../api/execution-graph.js';
import type { PlacementRequest } from './placer.js';

export type Pins = ReadonlyMap<string, string>;

export const pinOf = (pins: Pins, unit: Unit, task: string): string | undefined =>
  pins.get(task) ?? pins.get(unit.id) ?? pins.get(unit.step);

/** Throws if a task is pinned to a node that is present but may not run it. */
export function checkPins(pins: Pins, { units, allowed, nodes }: PlacementRequest): void {
  const present = new Set(nodes.map(({ id }) => id));
  for (const unit of units) {
    for (const task of taskIdsOf(unit)) {
      const [node, choices] = [pinOf(pins, unit, task), allowed.get(unit.id)!];
      if (node === undefined || !present.has(node) || choices.some(({ id }) => id === node)) continue;
      const names = choices.slice(0, 10).map(({ id }) => id);
      const why = hasLog(unit) ? 'it stays with its log, on' : 'it can run only on';
      throw new FreshetError(`${task} cannot be placed on ${node}: ${why} ${names.join(', ')}`);
    }
  }
}
