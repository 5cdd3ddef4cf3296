// Compares stored state with a changed topology, to find what a renamed step takes over and what no step can use.
import type { Leftover } from '../protocol/membership.js';
import { hasKeys } from '../stores/checkpoints/has-keys.js';
import {
  type CheckpointStore,
  type StateChange,
  type StateId,
  stateKey,
} from '../stores/checkpoints/store.js';
import type { Graph } from '../api/graph.js';
import { stepNameOf } from '../api/execution-graph.js';
import { currentIdOf, currentStepOf } from '../api/renames.js';
import { stateIdOf } from './state-assignment.js';

export interface StateReview {
  renames: Required<StateChange>[];
  /** State with keys that no step can use. */
  leftovers: (Leftover & { state: StateId })[];
}

/** Why no step can use this state, or `undefined` if a step can. */
function incompatibilityOf(topology: Graph, { unit, operator, version, pipe }: StateId): string | undefined {
  const step = currentStepOf(topology, stepNameOf(unit));
  if (!step) return 'no step has that name now';
  const now = stateIdOf(topology, { id: unit, step: step.name });
  if (step.kind !== 'operator') return `"${step.name}" is a ${step.kind}`;
  if (!now) return `"${step.name}" keeps no state now`;
  if (now.operator !== operator) return `the operator of "${step.name}" is now ${now.operator}`;
  if (now.version !== version) return `the state of "${step.name}" is now at version ${now.version}`;
  if (pipe && now.pipe !== pipe)
    return `the RxJS operators of "${step.name}" were ${pipe}, and are now ${now.pipe ?? 'none'}`;
  const wasCopy = unit !== stepNameOf(unit);
  if (wasCopy !== !!step.onEach) return `"${step.name}" ${wasCopy ? 'no longer' : 'now'} has onEach`;
  return undefined;
}

/** With no `operator`, any state of the unit counts. */
export async function holdsKeys(
  store: CheckpointStore,
  id: Pick<StateId, 'unit'> | StateId,
): Promise<boolean> {
  const { states } = await store.load([id.unit]);
  return states.some((state) => stateKey(state) === stateKey({ ...state, ...id }) && hasKeys(state));
}

export function leftoverOf(state: StateId, cause: string): StateReview['leftovers'][number] {
  return { unit: state.unit, what: `its state (${state.operator}, version ${state.version})`, cause, state };
}

export const hasOwnState = (unit: string): string => `"${stepNameOf(unit)}" has state of its own`;

/** Reviews the units that `includes` accepts. State that still fits its step is not loaded. */
export async function reviewState(
  topology: Graph,
  store: CheckpointStore,
  includes: (unit: string) => boolean = () => true,
): Promise<StateReview> {
  const stored = [...store.manifest.states.values()].filter(({ unit }) => includes(unit));
  const review: StateReview = { renames: [], leftovers: [] };
  for (const { unit, operator, version, pipe } of stored) {
    const [state, to] = [{ unit, operator, version, pipe }, currentIdOf(topology, unit)];
    let cause = incompatibilityOf(topology, state);
    if ((!cause && to === unit) || !(await holdsKeys(store, state))) continue;
    const isClaimed = review.renames.some((each) => each.to === to);
    if (!cause && (isClaimed || (includes(to) && (await holdsKeys(store, { ...state, unit: to })))))
      cause = hasOwnState(to);
    if (cause) review.leftovers.push(leftoverOf(state, cause));
    else review.renames.push({ state, to });
  }
  return review;
}

/** The renames, and the deletion of the leftover state of the steps in `discard`. */
export function changesFor({ renames, leftovers }: StateReview, discard: readonly string[]): StateChange[] {
  const discarded = leftovers.filter(({ unit }) => discard.includes(stepNameOf(unit)));
  return [...renames, ...discarded.map(({ state }) => ({ state }))];
}
