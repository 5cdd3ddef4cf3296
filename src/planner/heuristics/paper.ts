import type { Draft } from '../draft.js';
import type { Model, Vertex } from '../model.js';
import type { Aggregate } from '../problem.js';
import { tableFor, type Branching, type Heuristic } from './heuristic.js';

/**
 * The DAG* paper's estimate: the largest `R` plus the smallest `h` among the operators with no placed
 * successor, where `h` is the longest path to the end with every operator at its cheapest and links free.
 * The operator with that `R` has at least that `h` still ahead of it, under either aggregate. Weights
 * may make `sum` count a path less than once, so the estimate is scaled by the least that any path counts.
 */
export class PaperHeuristic implements Heuristic {
  readonly placesPinnedFirst = false;
  private readonly toGo: Float64Array;
  private readonly estimates: Float64Array[];
  /** The paper lets any ready operator go next. We take the one with the longest way to go. */
  private readonly byUrgency: Vertex[];

  private readonly scale: number;

  constructor(
    private readonly model: Model,
    aggregate: Aggregate,
  ) {
    const { operators } = model;
    this.scale = aggregate === 'sum' ? leastPathWeight(operators) : 1;
    const cheapest = operators.map(({ configs }) =>
      configs.reduce((min, c) => Math.min(min, c.cost), Infinity),
    );
    const fromStartOf = ({ index }: Vertex): number => cheapest[index]! + this.toGo[index]!;
    this.toGo = new Float64Array(operators.length);
    for (const { index, outputs } of operators.toReversed()) {
      this.toGo[index] = Math.max(0, ...outputs.map(({ to }) => fromStartOf(to)));
    }
    this.byUrgency = operators.toSorted((a, b) => fromStartOf(b) - fromStartOf(a));
    this.estimates = tableFor(operators);
  }

  branch(draft: Draft, _cutoff: number, preferred?: Vertex): Branching {
    const operator =
      preferred && draft.isReady(preferred) ? preferred : this.byUrgency.find((each) => draft.isReady(each))!;
    const isOpen = ({ outputs }: Vertex): boolean =>
      outputs.every(({ to }) => to !== operator && !draft.isPlaced(to));
    let largest = 0;
    let toGo = this.toGo[operator.index]!;
    for (const placed of this.model.operators) {
      if (!draft.isPlaced(placed)) continue;
      largest = Math.max(largest, draft.arrive(placed));
      if (isOpen(placed)) toGo = Math.min(toGo, this.toGo[placed.index]!);
    }
    const estimates = this.estimates[operator.index]!;
    operator.configs.forEach((config, c) => {
      estimates[c] = draft.fits(config)
        ? this.scale * (Math.max(largest, draft.arrivalAs(operator, config)) + toGo)
        : Infinity;
    });
    return { operator, estimates, bound: 0 };
  }
}

function leastPathWeight(operators: Vertex[]): number {
  const least = new Float64Array(operators.length);
  for (const { index, outputs, weight } of operators.toReversed()) {
    const onward = outputs.map((arc) => Math.min(1, arc.weight) * least[arc.to.index]!);
    least[index] = Math.min(1, ...(outputs.length > 0 ? onward : [weight]));
  }
  return Math.min(...least);
}
