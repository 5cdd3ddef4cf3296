// `was`: a renamed step takes over what was stored under its former name.
import type { GraphStep, Graph } from './graph.js';
import { stepNameOf } from './execution-graph.js';

/** The step that has this name now, or lists it in `was`. */
export function currentStepOf<S extends GraphStep>({ steps }: Graph<S>, name: string): S | undefined {
  return steps.find((step) => step.name === name || step.was?.includes(name));
}

/** The step's name in the id of a unit or of a log's reader. */
export const stepNameOfUnitOrReader = (id: string): string => stepNameOf(id.replace(/^</, ''));

/** The same id with another step's name. */
export const withStepName = (id: string, name: string): string =>
  id.replace(stepNameOfUnitOrReader(id), name);

/** The id that a unit or a log's reader has after renames. */
export function currentIdOf(topology: Graph, id: string): string {
  const step = currentStepOf(topology, stepNameOfUnitOrReader(id));
  return step ? withStepName(id, step.name) : id;
}

/** Moves each entry to its unit's current id, unless that id already has an entry. */
export function renameKeys<T>(topology: Graph, byUnit: ReadonlyMap<string, T>): Map<string, T> {
  const renamed = new Map(byUnit);
  for (const [unit, value] of byUnit) {
    const id = currentIdOf(topology, unit);
    if (renamed.has(id)) continue;
    renamed.delete(unit);
    renamed.set(id, value);
  }
  return renamed;
}
