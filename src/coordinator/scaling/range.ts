// Which steps may scale. A step scales within the range that it states. With none, it scales only if no result can
// depend on its number of instances.
//
// More instances keep each key's tuples in order, with the same state, timers and ids. They change only how the tuples
// of different keys interleave. So the step must be keyed, and neither it nor any step after it may be able to tell.
import { keyedSteps, type GraphStep, stepsFrom, type Graph } from '../../api/graph.js';

/** The most instances of a step that states no range. */
const DEFAULT_MAX = 32;

export interface Range {
  min: number;
  max: number;
  /** For users: why the step gets no more than `max` instances, and what to set. */
  limit: string;
}

/** `crossers` gives, by step, what a task was seen to do that may tie one key's results to other keys. */
export function rangeOf(topology: Graph, step: GraphStep, crossers: ReadonlyMap<string, string>): Range {
  const { parallelism: min, maxParallelism: max } = step;
  const isKeyed = keyedSteps(topology).has(step.name);
  if (!isKeyed && step.kind === 'operator' && step.operator.state && max === undefined)
    return {
      min,
      max: min,
      limit: 'it keeps one state for all input, so it needs a keyBy before it to scale',
    };
  if (max === min)
    return { min, max, limit: `its parallelism is set to ${min}: raise it, or set { min, max }` };
  if (max !== undefined) return { min, max, limit: `its parallelism has a max of ${max}: raise that` };

  const obstacle = isKeyed ? obstacleTo(topology, step, crossers) : 'it has no keyBy before it';
  const remedy = 'set parallelism: { max }';
  return obstacle
    ? { min, max: min, limit: `it does not scale by itself, because ${obstacle}: if that is safe, ${remedy}` }
    : { min, max: DEFAULT_MAX, limit: `it scales by itself to at most ${DEFAULT_MAX} instances: ${remedy}` };
}

function obstacleTo(
  topology: Graph,
  step: GraphStep,
  crossers: ReadonlyMap<string, string>,
): string | undefined {
  if (step.kind !== 'operator') return `it is a ${step.kind}`;
  if (step.operator.effects) return 'it has effects';
  const own = howItCrossesKeys(step, crossers);
  if (own) return `it ${own}`;

  const reached = stepsFrom(topology, step.name);
  const names = new Set(reached.map(({ name }) => name));
  for (const later of reached.slice(1)) {
    // A new key merges the old ones, so the order within it would change, even for a sink.
    if (later.inputs.some(({ from, keyOf }) => keyOf && names.has(from)))
      return `${later.name}, after it, has another key`;
    // One key's tuple expires other keys, whose own tuples may then be waiting in a slower instance.
    const expires = later.kind === 'operator' && (later.operator.state?.ttlMs ?? Infinity) < Infinity;
    const how = expires ? 'has ttlMs' : howItCrossesKeys(later, crossers);
    if (how) return `${later.name}, after it, ${how}`;
  }
  return undefined;
}

function howItCrossesKeys(step: GraphStep, crossers: ReadonlyMap<string, string>): string | undefined {
  if (step.kind !== 'operator') return undefined;
  if (step.isVolatile) return 'uses volatile';
  if (step.inputs.some(({ broadcast }) => broadcast)) return 'has a broadcast input';
  if (step.operator.state?.maxKeys !== undefined) return 'has maxKeys';
  return crossers.get(step.name);
}
