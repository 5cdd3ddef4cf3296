import type { Model } from './model.js';
import type { Aggregate } from './problem.js';

/** A number for each operator and for each edge, by their indexes. */
export interface Terms {
  operators: Float64Array;
  arcs: Float64Array;
}

export const termsFor = ({ operators, arcs }: Model): Terms => ({
  operators: new Float64Array(operators.length),
  arcs: new Float64Array(arcs.length),
});

/**
 * Turns a plan's cost into a weighted sum of its operators' costs and its edges' delays.
 *
 * For `sum` the weights are fixed, and the weighted sum is the cost. For `max` they are a mixture of paths,
 * at first of all alike. The weighted sum is then a mean of the paths' lengths, so it never exceeds the cost,
 * and it comes close when the mixture holds only the longest paths.
 */
export class Weights implements Terms {
  readonly operators: Float64Array;
  readonly arcs: Float64Array;
  /** By operator: the length of the longest path up to and including it. */
  private readonly finish: Float64Array;
  /** By operator: the sum of those paths' odds, where the longest has odds of 1. */
  private readonly odds: Float64Array;
  private readonly shares: Terms;

  constructor(
    private readonly model: Model,
    aggregate: Aggregate,
  ) {
    const { operators, arcs } = model;
    this.operators = Float64Array.from(operators, ({ paths }) => paths);
    this.arcs = Float64Array.from(arcs, ({ to, weight }) => weight * to.paths);
    this.finish = new Float64Array(operators.length);
    this.odds = new Float64Array(operators.length);
    this.shares = termsFor(model);
    if (aggregate === 'sum') return;
    this.operators.fill(0);
    this.arcs.fill(0);
    this.favourLongPaths(termsFor(model), 1, 1);
  }

  /**
   * For `max`: replaces the share `rate` of the mixture by the paths that are long under `times`. A path that
   * is shorter by `softness` gets 1/e as much. Returns the length of the longest path.
   */
  favourLongPaths(times: Terms, softness: number, rate: number): number {
    const { finish, odds, shares } = this;
    const { operators, sinks } = this.model;
    const sharpness = 1 / Math.max(softness, 1e-300);
    let longest = 0;
    for (const { index, inputs } of operators) {
      let start = 0;
      for (const arc of inputs) start = Math.max(start, finish[arc.from.index]! + times.arcs[arc.index]!);
      let total = inputs.length === 0 ? 1 : 0;
      for (const { from, index: arc } of inputs) {
        const lag = start - (finish[from.index]! + times.arcs[arc]!);
        total += shares.arcs[arc] = odds[from.index]! * Math.exp(-lag * sharpness);
      }
      odds[index] = total;
      longest = Math.max(longest, (finish[index] = start + times.operators[index]!));
    }

    let total = 0;
    shares.operators.fill(0);
    for (const { index } of sinks) {
      total += shares.operators[index] = odds[index]! * Math.exp((finish[index]! - longest) * sharpness);
    }
    for (let index = operators.length - 1; index >= 0; index--) {
      const through = shares.operators[index]!;
      this.operators[index]! += rate * (through / total - this.operators[index]!);
      for (const { from, index: arc } of operators[index]!.inputs) {
        const share = through * (shares.arcs[arc]! / odds[index]!);
        shares.operators[from.index]! += share;
        this.arcs[arc]! += rate * (share / total - this.arcs[arc]!);
      }
    }
    return longest;
  }
}
