import type { Draft } from '../draft.js';
import type { Model } from '../model.js';
import type { Aggregate } from '../problem.js';
import { Weights } from '../weights.js';
import { CostToGo } from './cost-to-go.js';
import type { Branching } from './heuristic.js';

const ADJUSTMENTS = 64;
/** The share of the last direction that the next keeps, which damps the zigzag between two full devices. */
const MOMENTUM = 0.7;
const FIRST_STEP = 0.3;
/** A step that does not raise the bound shortens the next by this factor. */
const STEP_DECAY = 0.92;
/** Pricing doubles the work of an iteration, so it must close at least this share of the gap to the best plan. */
const WORTHWHILE = 0.1;

/**
 * Sharpens a link-aware heuristic by putting prices on the devices' capacities. `CostToGo` says why any
 * prices give a lower bound on the weighted cost, and `Weights` why that is at most the cost under either
 * aggregate. The larger of two lower bounds is one too, so the search stays exact.
 *
 * The prices are those that gave the highest bound for `start`, in a search by subgradient steps.
 */
export class Prices {
  /** No plan costs less. */
  bound = 0;
  private readonly weights: Weights;
  private readonly costToGo: CostToGo;
  private readonly prices: Float64Array;
  private readonly direction: Float64Array;
  private best: { prices: Float64Array; operators: Float64Array; arcs: Float64Array } | undefined;
  private step = FIRST_STEP;
  private adjustments = 0;
  private isWorthwhile = false;

  /** `unpriced` is the heuristic's own bound for `start`. */
  constructor(
    model: Model,
    private readonly aggregate: Aggregate,
    private readonly start: Draft,
    private readonly unpriced: number,
  ) {
    this.weights = new Weights(model, aggregate);
    this.costToGo = new CostToGo(model, this.weights);
    this.prices = new Float64Array(model.capacity.length);
    this.direction = new Float64Array(model.capacity.length);
  }

  /** Whether `sharpen` still does anything. */
  get isActive(): boolean {
    return this.adjustments < ADJUSTMENTS || this.isWorthwhile;
  }

  /** Raises the estimates for `draft`. The first calls adjust the prices instead. `cost` is the best plan's. */
  sharpen(draft: Draft, branching: Branching, cost: number): void {
    if (this.adjustments < ADJUSTMENTS) return this.adjust(cost);
    const bound = this.costToGo.compute(draft, this.prices);
    branching.bound = Math.max(branching.bound, bound);
    const { operator, estimates } = branching;
    if (!draft.isReady(operator)) return;
    const priced = this.costToGo.estimatesOf(operator, bound);
    for (let c = 0; c < priced.length; c++) estimates[c] = Math.max(estimates[c]!, priced[c]!);
  }

  private adjust(cost: number): void {
    const { prices, weights } = this;
    const bound = this.costToGo.compute(this.start, prices);
    if (bound > this.bound) {
      this.bound = bound;
      this.best = {
        prices: prices.slice(),
        operators: weights.operators.slice(),
        arcs: weights.arcs.slice(),
      };
    } else {
      this.step *= STEP_DECAY;
    }
    if (++this.adjustments < ADJUSTMENTS) return this.stepTowards(cost, bound);

    if (!this.best) return;
    prices.set(this.best.prices);
    weights.operators.set(this.best.operators);
    weights.arcs.set(this.best.arcs);
    this.isWorthwhile = this.bound - this.unpriced > WORTHWHILE * (cost - this.unpriced);
  }

  /** Polyak's step: raises the price where the relaxed plan needs more than there is, and lowers it elsewhere. */
  private stepTowards(cost: number, bound: number): void {
    const { prices, direction, start } = this;
    const { used, times } = this.costToGo.trace(start);
    // Amounts are taken as shares of the capacity, since resources have units of very different sizes.
    const units = start.model.capacity.map((capacity) => capacity || 1);
    let norm = 0;
    units.forEach((unit, at) => {
      if (unit === Infinity) return;
      direction[at] = MOMENTUM * direction[at]! + ((1 - MOMENTUM) * (used[at]! - start.roomAt(at))) / unit;
      if (prices[at]! > 0 || direction[at] > 0) norm += direction[at] ** 2;
    });
    const length = norm > 1e-12 ? (this.step * Math.max(0, cost - bound)) / norm : 0;
    units.forEach((unit, at) => (prices[at] = Math.max(0, prices[at]! + (length * direction[at]!) / unit)));
    if (this.aggregate === 'max') this.weights.favourLongPaths(times, 0, 2 / (this.adjustments + 2));
  }
}
