import type { Draft } from '../draft.js';
import type { Vertex } from '../model.js';

/** The children of a partial plan: one for each configuration of `operator`. */
export interface Branching {
  operator: Vertex;
  /** By configuration; `Infinity` rules one out. Valid until the heuristic is next called. */
  estimates: Float64Array;
  /** An estimate that holds for all the children. */
  bound: number;
}

/**
 * The search is exact only if no estimate exceeds the cost of a plan that completes its child, fits the
 * capacities and costs less than `cutoff`. Each heuristic says why its estimates do not.
 */
export interface Heuristic {
  /** Whether operators with one configuration are placed before the search, whatever their order in the graph. */
  readonly placesPinnedFirst: boolean;
  /** Branches an incomplete `draft`, on `preferred` if that is allowed. */
  branch(draft: Draft, cutoff: number, preferred?: Vertex): Branching;
}

export function least(values: Float64Array): number {
  let min = Infinity;
  for (let i = 0; i < values.length; i++) if (values[i]! < min) min = values[i]!;
  return min;
}

/** By operator, a number for each of its configurations. */
export const tableFor = (operators: Vertex[]): Float64Array[] =>
  operators.map(({ configs }) => new Float64Array(configs.length));
