import type { Draft } from '../draft.js';
import { delay, type Arc, type Model, type Vertex } from '../model.js';
import { termsFor, type Terms } from '../weights.js';
import { Crossing, openCosts } from './crossing.js';
import { least, tableFor } from './heuristic.js';

/** The cheapest plan of the relaxed problem, in which an operator may be split among configurations. */
export interface RelaxedPlan {
  /** What the unplaced operators use, laid out like `Model.capacity`. */
  used: Float64Array;
  times: Terms;
}

/**
 * A lower bound on the weighted cost (see `Weights`) of the plans that complete a draft and fit.
 *
 * Going backwards, an operator's cost-to-go is shared equally among its inputs from unplaced operators,
 * and each share takes its own cheapest device. The shares add up to the whole, and a real plan must use
 * one device for all of them, so no plan costs less.
 *
 * That lets any number of operators count on the same room. With `prices` (Lagrangian multipliers), each
 * unplaced operator also pays for its load, and the price of all the room that is left is refunded. In a
 * plan that fits, those loads are within that room, so it pays no more than the refund. The bound therefore
 * holds for any prices that are not negative.
 */
export class CostToGo {
  /** By operator and configuration: its cost, its inputs from placed operators, and its outputs' `ahead`. */
  readonly toGo: Float64Array[];
  /** By edge from an unplaced operator, and the sender's configuration: the delay and the receiver's share. */
  readonly ahead: Float64Array[];
  private readonly crossing: Crossing;
  private readonly shares: Float64Array[];

  constructor(
    private readonly model: Model,
    private readonly weights: Terms,
  ) {
    this.crossing = new Crossing(model);
    this.toGo = tableFor(model.operators);
    this.shares = tableFor(model.operators);
    this.ahead = tableFor(model.arcs.map(({ from }) => from));
  }

  /** Fills the tables, and returns the bound. `prices` are laid out like `Model.capacity`. */
  compute(draft: Draft, prices?: Float64Array): number {
    const { operators } = this.model;
    let bound = 0;
    for (let index = operators.length - 1; index >= 0; index--) {
      const operator = operators[index]!;
      openCosts(draft, operator, this.toGo[index]!, this.weights.operators[index]);
      if (prices && !draft.isPlaced(operator)) charge(operator, prices, this.toGo[index]!);
      bound += this.passBack(draft, operator);
    }
    return prices
      ? prices.reduce((sum, price, at) => (price > 0 ? sum - price * draft.roomAt(at) : sum), bound)
      : bound;
  }

  /** After `compute`: by configuration of a ready operator, the bound if it is placed so. */
  estimatesOf({ index }: Vertex, bound: number): Float64Array {
    const [toGo, estimates] = [this.toGo[index]!, this.shares[index]!];
    const cheapest = least(toGo);
    for (let c = 0; c < toGo.length; c++)
      estimates[c] = bound < Infinity ? bound + (toGo[c]! - cheapest) : Infinity;
    return estimates;
  }

  /** After `compute` has returned a finite bound: follows the choices that gave it. */
  trace(draft: Draft): RelaxedPlan {
    const { operators, capacity } = this.model;
    const plan = { used: new Float64Array(capacity.length), times: termsFor(this.model) };
    const splits = operators.map(() => new Map<number, number>());
    for (const operator of operators) {
      const split = splits[operator.index]!;
      const open = operator.inputs.filter(({ from }) => !draft.isPlaced(from));
      const toGo = this.toGo[operator.index]!;
      if (open.length === 0) split.set(toGo.indexOf(least(toGo)), 1);
      for (const arc of open) {
        for (const [sender, part] of splits[arc.from.index]!) {
          const choice = this.follow(draft, arc, sender);
          split.set(choice, (split.get(choice) ?? 0) + part / open.length);
          const { size, device } = arc.from.configs[sender]!;
          plan.times.arcs[arc.index]! += part * delay(arc, size, device, operator.configs[choice]!.device);
        }
      }
      for (const [choice, part] of split) {
        const { device, cost, load } = operator.configs[choice]!;
        plan.times.operators[operator.index]! += part * cost;
        for (const arc of operator.inputs.filter(({ from }) => draft.isPlaced(from))) {
          const sender = draft.configOf(arc.from);
          plan.times.arcs[arc.index]! += part * delay(arc, sender.size, sender.device, device);
        }
        if (!draft.isPlaced(operator))
          load.forEach((each, r) => (plan.used[device * load.length + r]! += part * each));
      }
    }
    return plan;
  }

  /** Hands an operator's cost-to-go to its unplaced predecessors. If it has none, returns it instead. */
  private passBack(draft: Draft, operator: Vertex): number {
    const { crossing, weights } = this;
    const toGo = this.toGo[operator.index]!;
    const share = this.shares[operator.index]!;
    if (!draft.isPlaced(operator)) for (const arc of operator.outputs) add(toGo, this.ahead[arc.index]!);
    let count = 0;
    for (const arc of operator.inputs) {
      if (!draft.isPlaced(arc.from)) count++;
      else
        add(
          toGo,
          crossing.carry(
            draft,
            arc,
            arc.from,
            this.ahead[arc.index]!.fill(0),
            share,
            weights.arcs[arc.index],
          ),
        );
    }
    if (count === 0) return least(toGo);

    for (let c = 0; c < toGo.length; c++) share[c] = toGo[c]! / count;
    for (const arc of operator.inputs) {
      if (draft.isPlaced(arc.from)) continue;
      crossing.carry(draft, arc, operator, share, this.ahead[arc.index]!, weights.arcs[arc.index]);
    }
    return 0;
  }

  /** The receiver's configuration that gave `ahead` its value for one of the sender's. */
  private follow(draft: Draft, arc: Arc, choice: number): number {
    if (draft.isPlaced(arc.to)) return draft.choices[arc.to.index]!;
    const sender = arc.from.configs[choice]!;
    const share = this.shares[arc.to.index]!;
    const weight = this.weights.arcs[arc.index]!;
    let best = 0;
    let cheapest = Infinity;
    for (let c = 0; c < share.length; c++) {
      const config = arc.to.configs[c]!;
      const cost = share[c]! + weight * delay(arc, sender.size, sender.device, config.device);
      if (cost >= cheapest || (config.device === sender.device && !draft.fits(config, sender))) continue;
      best = c;
      cheapest = cost;
    }
    return best;
  }
}

function charge({ configs }: Vertex, prices: Float64Array, costs: Float64Array): void {
  for (let c = 0; c < costs.length; c++) {
    const { device, load } = configs[c]!;
    for (let r = 0; r < load.length; r++) costs[c]! += prices[device * load.length + r]! * load[r]!;
  }
}

function add(totals: Float64Array, values: Float64Array): void {
  for (let c = 0; c < totals.length; c++) totals[c]! += values[c]!;
}
