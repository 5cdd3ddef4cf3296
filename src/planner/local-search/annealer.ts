import type { Attempt } from '../attempt.js';
import type { Choices } from '../draft.js';
import type { Weights } from '../weights.js';
import type { Delays } from './delays.js';
import { Layout } from './layout.js';
import { Moves } from './moves.js';
import type { Tables } from './tables.js';

/** Temperatures are shares of what a typical move changes the cost by. A run cools to this one. */
const COLD = 0.01;
/** A run has this many stages, and adjusts the temperature and the fines after each. */
const STAGES = 128;
/** A run's last stages take only changes that cost nothing. */
const QUENCHING_STAGES = 4;
/** The least fine for a typical load, at the start of a run and in the same unit as temperatures. */
const FIRST_FINE = 6;
/** The least fine rises by this factor after a stage that ends over any limit, and falls by it after any other. */
const LEAST_FINE_RISE = 1.04;
/** A limit's own fine rises by this factor after a stage that ends over it. */
const FINE_RISE = 1.1;
/** At the start of a run, a fine falls this much as fast as it rises. At the end it does not fall. */
const FINE_FALL = 0.15;
/** Under `max`: the steps between two changes of the weights, and the share of them that each replaces. */
const STEPS_PER_WEIGHING = 64;
const WEIGHING_RATE = 0.02;
/** Under `max`: by how many temperatures a path may be shorter than the longest and still count. */
const SOFTNESS = 30;
const STEPS_PER_CLOCK_READING = 256;

/** Quantiles of the exponential distribution: by how many temperatures a change may raise the cost. */
const ALLOWANCES = Float64Array.from({ length: 256 }, (_, at) => -Math.log((at + 0.5) / 256));

/**
 * Simulated annealing on the weighted cost. A plan may go over a limit for a fine, which rises for as long as
 * that limit is exceeded, so the search can pass between tight packings and can start from a plan that does
 * not fit. Under `max`, the weights follow the longest paths as the plan changes.
 */
export class Annealer {
  private readonly layout: Layout;
  private readonly moves: Moves;
  private readonly movable: Int32Array;
  private readonly isSum: boolean;
  /** The cheapest plan of this run that fits, numbered as in `Tables`. */
  private readonly best: Int32Array;
  private bestCost = Infinity;
  private turn = 0;

  constructor(
    private readonly attempt: Attempt,
    private readonly tables: Tables,
    delays: Delays,
    private readonly weights: Weights,
  ) {
    const { model, settings } = attempt;
    this.layout = new Layout(model, tables, delays, weights);
    this.moves = new Moves(tables, this.layout);
    this.movable = Int32Array.from(
      model.operators.filter(({ configs }) => configs.length > 1),
      ({ index }) => index,
    );
    this.isSum = settings.aggregate === 'sum';
    this.best = new Int32Array(model.operators.length);
  }

  /** Cools from the temperature `hot`, and offers the best plan that fits or else the last. */
  run(start: Choices, steps: number, hot: number): void {
    const { attempt, layout } = this;
    if (this.movable.length === 0) return;
    layout.reset(start);
    this.bestCost = Infinity;
    this.cool(steps, hot);
    const found = this.bestCost < Infinity ? this.best : layout.configOf;
    attempt.offer(attempt.newDraft().setAll(found.map((config, o) => config - this.tables.configsAt[o]!)));
  }

  private cool(steps: number, hot: number): void {
    const { usage } = this.layout;
    const unit = this.typicalChange();
    const stride = this.isSum ? STEPS_PER_CLOCK_READING : STEPS_PER_WEIGHING;
    let leastFine = FIRST_FINE * unit;
    usage.adjustFines(0, 0, leastFine);
    for (let stage = 0; stage < STAGES; stage++) {
      const progress = stage / STAGES;
      const temperature = unit * hot * (COLD / hot) ** progress;
      for (let left = Math.ceil(steps / STAGES); left > 0; left -= stride) {
        if (this.attempt.isOutOfTime()) return;
        this.walk(
          Math.min(left, stride),
          stage < STAGES - QUENCHING_STAGES ? temperature : temperature / 1000,
        );
        if (!this.isSum)
          this.record(
            this.weights.favourLongPaths(this.layout.measure(), SOFTNESS * temperature, WEIGHING_RATE),
          );
      }
      leastFine *= usage.exceeded > 0 ? LEAST_FINE_RISE : 1 / LEAST_FINE_RISE;
      usage.adjustFines(FINE_RISE, FINE_RISE ** (FINE_FALL * (progress - 1)), leastFine);
    }
  }

  private walk(steps: number, temperature: number): void {
    const { layout, moves, movable } = this;
    for (let step = 0; step < steps; step++) {
      this.turn = (this.turn + 1) % movable.length;
      const allowed = temperature * ALLOWANCES[moves.below(ALLOWANCES.length)]!;
      if (moves.propose(movable[this.turn]!, allowed) && layout.settle(allowed) && this.isSum)
        this.record(layout.cost);
    }
  }

  private record(cost: number): void {
    if (cost >= this.bestCost || this.layout.usage.exceeded > 0) return;
    this.bestCost = cost;
    this.best.set(this.layout.configOf);
  }

  private typicalChange(): number {
    const { layout, moves, movable } = this;
    const samples = Math.max(256, 4 * movable.length);
    let total = 0;
    for (let sample = 0; sample < samples && !this.attempt.isOutOfTime(); sample++) {
      const operator = movable[sample % movable.length]!;
      total += Math.abs(layout.costOfMove(operator, moves.configOn(operator, moves.targetFor(operator))));
    }
    return total / samples || 1;
  }
}
