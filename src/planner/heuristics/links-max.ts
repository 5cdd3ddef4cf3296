import type { Draft } from '../draft.js';
import type { Model, Vertex } from '../model.js';
import { Crossing, openCosts } from './crossing.js';
import { least, tableFor, type Branching, type Heuristic } from './heuristic.js';

/**
 * For `max`: the estimate of a configuration is the earliest that it can finish, plus the least time from
 * there to the end. Each path may choose its own devices for the unplaced operators on it, which a real
 * plan cannot, so no plan with that configuration is quicker.
 *
 * As the tables look both ways, any operator can be placed next. Taking the most critical one keeps the
 * search from trying every arrangement of operators that do not matter.
 */
export class LinksMaxHeuristic implements Heuristic {
  readonly placesPinnedFirst = true;
  private readonly crossing: Crossing;
  private readonly costs: Float64Array[];
  /** Both of these include the operator's own cost. */
  private readonly finish: Float64Array[];
  private readonly toGo: Float64Array[];
  private readonly carried: Float64Array[];
  private readonly estimates: Float64Array[];

  constructor(private readonly model: Model) {
    this.crossing = new Crossing(model);
    this.costs = tableFor(model.operators);
    this.finish = tableFor(model.operators);
    this.toGo = tableFor(model.operators);
    this.carried = tableFor(model.operators);
    this.estimates = tableFor(model.operators);
  }

  branch(draft: Draft, cutoff: number, preferred?: Vertex): Branching {
    const { operators } = this.model;
    for (const operator of operators) openCosts(draft, operator, this.costs[operator.index]!);
    for (const operator of operators.toReversed()) this.sweep(draft, operator, 'outputs');

    let bound = 0;
    let critical: Vertex | undefined;
    let criticalEstimate = -1;
    for (const operator of operators) {
      this.sweep(draft, operator, 'inputs');
      const estimate = least(this.estimate(operator, cutoff));
      bound = Math.max(bound, estimate);
      if (!draft.isPlaced(operator) && estimate > criticalEstimate * (1 + 1e-12)) {
        critical = operator;
        criticalEstimate = estimate;
      }
    }
    const operator = preferred && !draft.isPlaced(preferred) ? preferred : critical!;
    return { operator, estimates: this.estimates[operator.index]!, bound };
  }

  /** Works out an operator's `finish` from its inputs, or its `toGo` from its outputs. */
  private sweep(draft: Draft, operator: Vertex, side: 'inputs' | 'outputs'): void {
    const table = side === 'inputs' ? this.finish : this.toGo;
    const costs = this.costs[operator.index]!;
    const times = table[operator.index]!;
    times.set(costs);
    for (const arc of operator[side]) {
      const far = side === 'inputs' ? arc.from : arc.to;
      const carried = this.crossing.carry(draft, arc, far, table[far.index]!, this.carried[operator.index]!);
      for (let c = 0; c < times.length; c++) times[c] = Math.max(times[c]!, costs[c]! + carried[c]!);
    }
  }

  /** Also closes the configurations that cannot beat `cutoff`, which sharpens the estimates downstream. */
  private estimate({ index, configs }: Vertex, cutoff: number): Float64Array {
    const [finish, toGo, estimates] = [this.finish[index]!, this.toGo[index]!, this.estimates[index]!];
    for (let c = 0; c < estimates.length; c++) {
      estimates[c] = finish[c]! + toGo[c]! - configs[c]!.cost;
      if (estimates[c]! >= cutoff) estimates[c] = finish[c] = Infinity;
    }
    return estimates;
  }
}
