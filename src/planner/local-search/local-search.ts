import type { Attempt } from '../attempt.js';
import type { Draft } from '../draft.js';
import { placePinned } from '../greedy.js';
import { CostToGo } from '../heuristics/cost-to-go.js';
import { Weights } from '../weights.js';
import { Annealer } from './annealer.js';
import { Beam } from './beam.js';
import { Delays } from './delays.js';
import { Tables } from './tables.js';

/** The first round's beam width, and its steps of annealing for each operator. */
const FIRST_WIDTH = 128;
const FIRST_STEPS = 100;
/** A plan that does not fit comes from a tight packing, where annealing gains more than a wider beam does. */
const PACKING_EFFORT = 4;
/** Each round is this many times larger than the one before. Past the largest, rounds reheat the best plan. */
const GROWTH = 3;
const LARGEST = 81;
/** Temperatures at which annealing starts (see `Annealer`). The first keeps the outline of a plan. */
const WARM = 0.1;
const REHEATS = [0.1, 0.2, 0.05, 0.4];
/** Steps of annealing that are enough to make a plan fit, or to find a near miss to report. */
const REPAIR_STEPS = 20_000;

/** Finds good plans without proving them optimal, in rounds of growing size. They are DAG*'s incumbents. */
export class LocalSearch {
  /** No plan costs less. */
  readonly bound: number;
  private readonly weights: Weights;
  private readonly costToGo: CostToGo;
  private readonly start: Draft;
  private searches: { beam: Beam; annealer: Annealer } | undefined;
  private rounds = 0;

  constructor(private readonly attempt: Attempt) {
    const { model, settings } = attempt;
    this.weights = new Weights(model, settings.aggregate);
    this.costToGo = new CostToGo(model, this.weights);
    this.start = placePinned(attempt.newDraft());
    this.bound = this.costToGo.compute(this.start);
  }

  /** Before the first round: about how many operators find no room where they would best run. */
  displaced(): number {
    const { start } = this;
    const { operators, resources } = start.model;
    if (this.bound === Infinity) return 0;
    const { used } = this.costToGo.trace(start);
    const shares = resources.map((_, r) => {
      let [total, excess] = [0, 0];
      for (let at = r; at < used.length; at += resources.length) {
        total += used[at]!;
        excess += Math.max(0, used[at]! - start.roomAt(at));
      }
      return excess / (total || 1);
    });
    return Math.max(0, ...shares) * (operators.length - start.placedCount);
  }

  /** Builds a plan by beam search and anneals it. Returns the work done, in steps of annealing. */
  round(): number {
    const { attempt, start } = this;
    const { beam, annealer } = (this.searches ??= this.prepare());
    const round = this.rounds++;
    const size = Math.min(GROWTH ** round, LARGEST);
    const steps = FIRST_STEPS * size * attempt.model.operators.length;
    if (GROWTH ** round > LARGEST) {
      annealer.run(attempt.best!, steps, REHEATS[round % REHEATS.length]!);
      return steps;
    }
    if (round > 0 && attempt.settings.aggregate === 'max') this.costToGo.compute(start);
    const built = beam.complete(start, FIRST_WIDTH * size, attempt.isOutOfTime);
    const draft = attempt.newDraft().setAll(built);
    attempt.offer(draft);
    // A short run first, so that there is a plan that fits if time ends the longer one.
    if (!attempt.hasPlan) annealer.run(built, steps, WARM);
    const effort = draft.overload() > 0 ? PACKING_EFFORT : 1;
    annealer.run(built, effort * steps, WARM);
    return (1 + effort) * steps;
  }

  private prepare(): { beam: Beam; annealer: Annealer } {
    const { attempt, weights } = this;
    const [tables, delays] = [new Tables(attempt.model), new Delays(attempt.model)];
    return {
      beam: new Beam(attempt.model, tables, delays, weights, this.costToGo),
      annealer: new Annealer(attempt, tables, delays, weights),
    };
  }
}

/** Anneals the attempt's nearest miss. */
export function repair(attempt: Attempt): void {
  const { model, settings } = attempt;
  const weights = new Weights(model, settings.aggregate);
  new Annealer(attempt, new Tables(model), new Delays(model), weights).run(attempt.best!, REPAIR_STEPS, WARM);
}
