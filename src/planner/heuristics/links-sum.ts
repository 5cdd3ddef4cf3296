import type { Draft } from '../draft.js';
import type { Model, Vertex } from '../model.js';
import { Crossing, openCosts } from './crossing.js';
import { least, tableFor, type Branching, type Heuristic } from './heuristic.js';

/**
 * For `sum`, where a plan's cost is that of each operator and its inputs, times its weighted paths to the end.
 * Going backwards, an operator's cost-to-go is shared equally among its inputs from unplaced operators,
 * and each share takes its own cheapest device. The shares add up to the whole, and a real plan must use
 * one device for all of them, so no plan costs less.
 */
export class LinksSumHeuristic implements Heuristic {
  readonly placesPinnedFirst = true;
  private readonly crossing: Crossing;
  private readonly toGo: Float64Array[];
  private readonly zeros: Float64Array[];

  constructor(private readonly model: Model) {
    this.crossing = new Crossing(model);
    this.toGo = tableFor(model.operators);
    this.zeros = tableFor(model.operators);
  }

  branch(draft: Draft, _cutoff: number, preferred?: Vertex): Branching {
    const { operators } = this.model;
    for (const operator of operators) openCosts(draft, operator, this.toGo[operator.index]!, operator.paths);
    let bound = 0;
    let heaviest: Vertex | undefined;
    for (let index = operators.length - 1; index >= 0; index--) {
      const operator = operators[index]!;
      bound += this.passBack(draft, operator);
      if (operator.paths >= (heaviest?.paths ?? 0) && draft.isReady(operator)) heaviest = operator;
    }

    const operator = preferred && draft.isReady(preferred) ? preferred : heaviest!;
    const estimates = this.toGo[operator.index]!;
    const cheapest = least(estimates);
    for (let c = 0; c < estimates.length; c++) {
      estimates[c] = bound < Infinity ? bound + (estimates[c]! - cheapest) : Infinity;
    }
    return { operator, estimates, bound };
  }

  /** Hands an operator's cost-to-go to its unplaced predecessors. If it has none, returns it instead. */
  private passBack(draft: Draft, operator: Vertex): number {
    const toGo = this.toGo[operator.index]!;
    let shares = 0;
    for (const arc of operator.inputs) {
      if (!draft.isPlaced(arc.from)) shares++;
      else
        add(
          toGo,
          this.crossing.carry(draft, arc, arc.from, this.zeros[arc.from.index]!, arc.weight * operator.paths),
        );
    }
    if (shares === 0) return least(toGo);

    for (let c = 0; c < toGo.length; c++) toGo[c]! /= shares;
    for (const arc of operator.inputs) {
      if (draft.isPlaced(arc.from)) continue;
      const carried = this.crossing.carry(draft, arc, operator, toGo, arc.weight * operator.paths);
      add(this.toGo[arc.from.index]!, carried);
    }
    return 0;
  }
}

function add(totals: Float64Array, values: Float64Array): void {
  for (let c = 0; c < totals.length; c++) totals[c]! += values[c]!;
}
