import { Draft, type Choices } from './draft.js';
import type { Model } from './model.js';
import type { Settings } from './options.js';
import type { Limit } from './problem.js';

/** Costs closer than this share are equal, so that rounding neither prolongs a search nor moves a task. */
export const TOLERANCE = 1e-10;

/** What an algorithm reports beside the plans that it has offered. */
export interface Outcome {
  /** A lower bound on the plans that were not tried. `Infinity` if none of them could beat the best. */
  untried: number;
  stoppedBy?: Limit;
  revisited?: number;
}

/** One run of any algorithm: its problem, its budget and the best plan so far. */
export class Attempt {
  iterations = 0;
  /** The cheapest plan that fits or, until there is one, the one that is least over its limits. */
  best: Choices | undefined;
  /** `Infinity` until a plan fits. */
  cost = Infinity;
  private overload = Infinity;

  constructor(
    readonly model: Model,
    readonly settings: Settings,
    readonly isOutOfTime: () => boolean,
  ) {}

  get hasPlan(): boolean {
    return this.cost < Infinity;
  }

  /** A plan must cost less than this to replace the best. */
  get cutoff(): number {
    return this.cost * (1 - TOLERANCE);
  }

  newDraft(): Draft {
    return new Draft(this.model, this.settings.aggregate);
  }

  /** Keeps a complete plan if it is the best so far. */
  offer(draft: Draft, cost = draft.cost()): void {
    if (cost >= this.cutoff) return;
    const overload = draft.overload();
    if (overload > 0 && overload >= this.overload) return;
    this.best = draft.choices.slice();
    this.overload = overload;
    if (overload === 0) this.cost = cost;
  }

  limitReached(): Limit | undefined {
    if (this.iterations >= this.settings.iterationLimit) return 'iterations';
    return this.isOutOfTime() ? 'time' : undefined;
  }
}
