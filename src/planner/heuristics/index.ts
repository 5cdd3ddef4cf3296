import { Draft } from '../draft.js';
import type { Model } from '../model.js';
import type { Aggregate } from '../problem.js';
import type { Heuristic } from './heuristic.js';
import { LinksMaxHeuristic } from './links-max.js';
import { LinksSumHeuristic } from './links-sum.js';
import { PaperHeuristic } from './paper.js';

export function heuristicFor(model: Model, aggregate: Aggregate, name: 'paper' | 'links'): Heuristic {
  if (name === 'paper') return new PaperHeuristic(model, aggregate);
  return aggregate === 'max' ? new LinksMaxHeuristic(model) : new LinksSumHeuristic(model);
}

/** A lower bound on the cost of any plan, found without searching. */
export function quickBound(model: Model, aggregate: Aggregate): number {
  return heuristicFor(model, aggregate, 'links').branch(new Draft(model, aggregate), Infinity).bound;
}
