import type { Attempt } from '../attempt.js';
import type { Model } from '../model.js';
import { LocalSearch } from './local-search.js';

/** Local search starts at this iteration, or sooner once DAG* has made two descents and done this much work. */
const LATEST_START = 256;
const EASY_WORK = 50_000;
/** It starts before DAG* if so many operators lack room where they would best run, since no proof is then near. */
const CROWDED = 20;
/** The least and the most work that local search gets for each unit of DAG*'s. */
const LEAST_RATIO = 1 / 4;
const MOST_RATIO = 16;
/** The gap (see `ratio`) at which the two get equal work. */
const EVEN_GAP = 5;

/**
 * Shares the work between DAG* and local search. Work is counted in steps of annealing and never by the
 * clock, so that an iteration limit gives the same plan on every machine.
 */
export class Schedule {
  hasStarted = false;
  private search: LocalSearch | undefined;
  private readonly iterationWork: number;
  private nextRound: number;
  /** Rounds since the best plan last improved. */
  private stalls = 0;

  constructor(private readonly attempt: Attempt) {
    const { model, settings } = attempt;
    this.iterationWork = workOfIteration(model);
    const descents = 2 * model.operators.length;
    this.nextRound = Math.min(LATEST_START, Math.max(descents, EASY_WORK / this.iterationWork));
    if (settings.kappa < 100) this.nextRound = Infinity;
    else if (model.resources.length > 0 && model.operators.length > CROWDED && !attempt.limitReached()) {
      this.search = new LocalSearch(attempt);
      if (this.search.displaced() >= CROWDED) this.nextRound = 0;
    }
  }

  /** A lower bound that local search has found on the way. */
  get bound(): number {
    return this.search?.bound ?? 0;
  }

  /** Runs a round of local search if one is due, and returns whether it did. No plan costs less than `bound`. */
  runIfDue(bound: number): boolean {
    const { attempt } = this;
    if (attempt.iterations < this.nextRound) return false;
    this.hasStarted = true;
    const search = (this.search ??= new LocalSearch(attempt));
    const { cutoff } = attempt;
    const work = search.round();
    this.stalls = attempt.cost < cutoff ? 0 : this.stalls + 1;
    this.nextRound += work / this.ratio(Math.max(bound, this.bound)) / this.iterationWork;
    return true;
  }

  /**
   * The tree that a proof needs grows exponentially with the gap between the best plan and the bound, taken in
   * operators' shares of the cost. So a wide gap favours local search, and each round that fails favours DAG*.
   */
  private ratio(bound: number): number {
    const { cost, model } = this.attempt;
    const gap = bound < cost ? (1 - bound / cost) * model.operators.length : 0;
    return Math.min(MOST_RATIO, Math.max(LEAST_RATIO, 2 ** (gap - EVEN_GAP - this.stalls / 4)));
  }
}

/** An iteration carries a table over each edge, by a scan of all pairs or by a search of the network. */
function workOfIteration({ arcs, operators, network }: Model): number {
  const { size, links } = network;
  const carry = Math.min(size * size, 32 * (size + links.length)) / 200 + size / 20;
  return operators.length + arcs.length * carry;
}
