// `was`: a renamed step takes over what was stored under its former name.
import { FreshetError } from '../platform/errors.js';
import type { Step, Topology } from './graph.js';
import { stepNameOf } from './execution-graph.js';

/** The step that has this name now, or says that it had it. */
export function heirOf({ steps }: Topology, name: string): Step | undefined {
  return steps.find((step) => step.name === name || step.was?.includes(name));
}

/** The name of the step in a unit's id, or in its reader's. */
export const stepNameOfPart = (part: string): string => stepNameOf(part.replace(/^</, ''));

/** The id of a unit, or of its reader, under another step's name. */
export const withStepName = (part: string, name: string): string => part.replace(stepNameOfPart(part), name);

/** What a unit, or its reader, is called now. */
export function currentIdOf(topology: Topology, part: string): string {
  const heir = heirOf(topology, stepNameOfPart(part));
  return heir ? withStepName(part, heir.name) : part;
}

/** Files each entry under its unit's current id, unless that has an entry of its own. */
export function renameKeys<T>(topology: Topology, byUnit: ReadonlyMap<string, T>): Map<string, T> {
  const renamed = new Map(byUnit);
  for (const [unit, value] of byUnit) {
    const id = currentIdOf(topology, unit);
    if (renamed.has(id)) continue;
    renamed.delete(unit);
    renamed.set(id, value);
  }
  return renamed;
}

export function checkRenames({ steps }: Topology): void {
  // Logs are folders named after their steps, and some file systems ignore case.
  const live = new Set(steps.map(({ name }) => name.toLowerCase()));
  const claims = new Map<string, string>();
  for (const { name, was = [] } of steps) {
    for (const former of new Set(was)) {
      const refuse = (problem: string): never => {
        throw new FreshetError(`step "${name}": it was "${former}", but ${problem}`);
      };
      if (live.has(former.toLowerCase())) refuse('a step still has that name');
      if (claims.has(former))
        refuse(`so was "${claims.get(former)}", and only one step can take over from it`);
      claims.set(former, name);
    }
  }
}
