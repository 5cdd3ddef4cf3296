import type { Draft } from '../draft.js';
import type { Model, Vertex } from '../model.js';
import { Weights } from '../weights.js';
import { CostToGo } from './cost-to-go.js';
import type { Branching, Heuristic } from './heuristic.js';

/** For `sum`, which is a weighted cost and so is bounded by `CostToGo`. Branches on the most often counted operator. */
export class LinksSumHeuristic implements Heuristic {
  readonly placesPinnedFirst = true;
  private readonly costToGo: CostToGo;

  constructor(private readonly model: Model) {
    this.costToGo = new CostToGo(model, new Weights(model, 'sum'));
  }

  branch(draft: Draft, _cutoff: number, preferred?: Vertex): Branching {
    const bound = this.costToGo.compute(draft);
    const operator = preferred && draft.isReady(preferred) ? preferred : this.heaviestReady(draft);
    return { operator, estimates: this.costToGo.estimatesOf(operator, bound), bound };
  }

  private heaviestReady(draft: Draft): Vertex {
    let heaviest: Vertex | undefined;
    for (const operator of this.model.operators) {
      if (operator.paths > (heaviest?.paths ?? -1) && draft.isReady(operator)) heaviest = operator;
    }
    return heaviest!;
  }
}
