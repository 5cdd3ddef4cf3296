import { systemClock, type Clock } from '../platform/clock.js';
import { Attempt, type Outcome } from './attempt.js';
import { exhaustive } from './baselines/exhaustive.js';
import { governor } from './baselines/governor.js';
import { spring } from './baselines/spring.js';
import { applyChange } from './changes.js';
import { DagStar, type EarlierSearch, type PartialPlan } from './dagstar.js';
import type { Choices, Draft } from './draft.js';
import { quickBound } from './heuristics/index.js';
import { completeGreedily, consolidate } from './greedy.js';
import { repair } from './local-search/local-search.js';
import { compile, findConfig, type Model } from './model.js';
import { resolveSettings, type PlanOptions, type Settings } from './options.js';
import { PlanningError, type Change, type Plan, type Problem } from './problem.js';
import { checkCapacity, noPlanFits } from './capacity-errors.js';

const BASELINES = { exhaustive, spring, governor };

/** What is kept from one plan to the next. */
interface PreviousPlan {
  problem: Problem;
  model: Model;
  best: Choices;
  lowerBound: number;
  /** The search tree. Dropped if the search hit a limit, since revisiting it would use up the next search's budget. */
  root: PartialPlan | undefined;
}

/** Solves one problem. Throws a `PlanningError` if it is invalid, or if no plan that fits is found. */
export function plan(problem: Problem, options?: PlanOptions): Plan {
  return new Planner({ ...options, fromScratch: true }).update(problem);
}

/**
 * d-DAG*: plans a problem that keeps changing, each time resuming the previous search. The current plan is
 * kept unless another is cheaper. A call that throws leaves the planner as it was.
 */
export class Planner {
  private readonly settings: Settings;
  private previous: PreviousPlan | undefined;

  constructor(
    options: PlanOptions = {},
    private readonly clock: Pick<Clock, 'monotonic'> = systemClock,
  ) {
    this.settings = resolveSettings(options);
  }

  /** The problem as last planned. */
  get problem(): Problem | undefined {
    return this.previous?.problem;
  }

  /** Plans the first version of a problem, or a whole new one. Do not modify it before calling `apply`. */
  update(problem: Problem): Plan {
    return this.solve(problem);
  }

  apply(change: Change): Plan {
    if (!this.previous) throw new PlanningError('there is no problem to change yet');
    return this.solve(applyChange(this.previous.problem, change), change);
  }

  private solve(problem: Problem, change?: Change): Plan {
    const { clock, settings } = this;
    const started = clock.monotonic();
    const model = compile(problem);
    checkCapacity(model);
    const attempt = new Attempt(model, settings, () => clock.monotonic() - started >= settings.timeLimitMs);
    const { untried, stoppedBy, revisited, root } =
      settings.algorithm === 'dagstar'
        ? this.search(attempt, change)
        : { ...BASELINES[settings.algorithm](attempt), root: undefined };

    if (!attempt.best) attempt.offer(completeGreedily(attempt.newDraft()));
    if (!attempt.hasPlan) repair(attempt);
    const draft = attempt.newDraft().setAll(attempt.best!);
    if (!attempt.hasPlan) throw noPlanFits(draft, untried === Infinity);
    if (root) consolidate(draft, attempt.isOutOfTime);

    const cost = draft.cost();
    const optimal = untried >= attempt.cutoff;
    const lowerBound = optimal ? cost : Math.min(cost, tighten(untried, attempt));
    this.previous = { problem, model, best: draft.choices, lowerBound, root: stoppedBy ? undefined : root };
    return {
      cost,
      ...namesIn(draft),
      iterations: attempt.iterations,
      ...(revisited !== undefined && { revisited }),
      optimal,
      lowerBound,
      ...(stoppedBy && { stoppedBy }),
      ms: Math.round((clock.monotonic() - started) * 1000) / 1000,
    };
  }

  private search(attempt: Attempt, change?: Change): Outcome & { root: PartialPlan } {
    const { previous } = this;
    let earlier: EarlierSearch | undefined;
    let floor = 0;
    if (previous && !this.settings.fromScratch && hasSameOperators(previous.model, attempt.model)) {
      const translate = translator(previous.model, attempt.model);
      const survivors = previous.best.map((choice, operator) => translate(operator, choice));
      attempt.offer(completeGreedily(attempt.newDraft().setAll(survivors)));
      earlier = previous.root && { root: previous.root, translate };
      if (change && onlyWorsens(previous.model, change)) floor = previous.lowerBound;
    }
    const search = new DagStar(attempt, floor);
    return { ...search.run(earlier), root: search.root };
  }
}

function hasSameOperators(a: Model, b: Model): boolean {
  return (
    a.operators.length === b.operators.length && a.operators.every(({ id }, at) => id === b.operators[at]!.id)
  );
}

function translator(before: Model, after: Model): EarlierSearch['translate'] {
  const indexes = new Map(after.devices.map((id, index) => [id, index]));
  const devices = before.devices.map((id) => indexes.get(id) ?? -1);
  return (operator, choice) => {
    const { device, implementation } = before.operators[operator]!.configs[choice]!;
    return findConfig(after.operators[operator]!, devices[device]!, implementation);
  };
}

/** Whether no plan can be cheaper after `change` than before it, nor newly possible. */
function onlyWorsens(before: Model, change: Change): boolean {
  if ('scale' in change) return change.by >= 1;
  // Without a device, traffic may take a slower but wider route, and so let a cheaper plan fit.
  return 'leave' in change && before.flows.length === 0;
}

/** Improves the lower bound of an algorithm that ignores links, by using the link-aware heuristic. */
function tighten(bound: number, { model, settings }: Attempt): number {
  const hasUsedLinks = settings.algorithm === 'dagstar' && settings.heuristic === 'links' && bound > 0;
  return hasUsedLinks ? bound : Math.max(bound, quickBound(model, settings.aggregate));
}

function namesIn(draft: Draft): Pick<Plan, 'placement' | 'implementations'> {
  const { operators, devices } = draft.model;
  const placement = Object.fromEntries(
    operators.map((operator) => [operator.id, devices[draft.deviceOf(operator)]!]),
  );
  const implementations = operators.flatMap((operator) => {
    const { implementation } = draft.configOf(operator);
    return implementation === undefined ? [] : [[operator.id, implementation] as const];
  });
  return implementations.length > 0
    ? { placement, implementations: Object.fromEntries(implementations) }
    : { placement };
}
