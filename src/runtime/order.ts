// Whether tuples reach a step in their order of arrival. If they do, a tuple shows that its key's earlier timers are
// due. If not, only watermarks do.
import { type Input, type Step, stepsFrom, type Topology } from '../api/graph.js';
import { joinOf } from '../api/join.js';

/** `total`: all tuples are in order. A key function: the tuples of each of its keys are. */
type Order = 'total' | NonNullable<Input['keyOf']> | 'none';

const orderedSteps = new WeakMap<Topology['steps'], Set<string>>();

function findOrdered({ steps }: Topology): Set<string> {
  const outputs = new Map<string, { order: Order; keyOf: Input['keyOf']; onEach: string | undefined }>();
  const ordered = new Set<string>();
  for (const { name, inputs, onEach, maxParallelism = 1 } of steps) {
    const from = inputs[0] && outputs.get(inputs[0].from)!;
    const keyOf = inputs[0]?.keyOf ?? from?.keyOf;
    let order = from?.order ?? 'total';
    const mergesCopies = from?.onEach !== undefined && from.onEach !== onEach;
    if (inputs.length > 1 || mergesCopies || (order !== 'total' && order !== keyOf)) order = 'none';
    if (order !== 'none') ordered.add(name);
    // A step that scales by itself is left out: it does so only if no later step has another key.
    if (order === 'total' && maxParallelism > 1) order = keyOf ?? 'none';
    outputs.set(name, { order, keyOf, onEach });
  }
  return ordered;
}

/** Whether each key's tuples reach the step along one path from one log. */
export function hasOrderedInput(topology: Topology, step: string): boolean {
  if (!orderedSteps.has(topology.steps)) orderedSteps.set(topology.steps, findOrdered(topology));
  return orderedSteps.get(topology.steps)!.has(step);
}

/** Whether this step or a later one is a join, or has other timers that only watermarks can fire. */
export function dependsOnWatermarks(topology: Topology, { name }: Step): boolean {
  return stepsFrom(topology, name).some(
    (step) =>
      joinOf(step) ??
      (step.kind === 'operator' && step.operator.state?.timers && !hasOrderedInput(topology, step.name)),
  );
}
