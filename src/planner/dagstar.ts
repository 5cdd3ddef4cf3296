// DAG*: best-first search over partial plans (Streviniotis et al., ICDE 2025).
//
// The invariant: every plan that could beat the best so far completes some queued partial plan, or one
// that kappa dropped, and costs at least that one's estimate (see Heuristic). So the least of those
// estimates is a lower bound at any moment, and the best plan is optimal once none is below its cost.
import TinyQueue from 'tinyqueue';
import { TOLERANCE, type Attempt, type Outcome } from './attempt.js';
import type { Choices, Draft } from './draft.js';
import { completeGreedily, placePinned } from './greedy.js';
import type { Branching, Heuristic } from './heuristics/heuristic.js';
import { heuristicFor } from './heuristics/index.js';
import { Prices } from './heuristics/prices.js';
import { Schedule } from './local-search/schedule.js';
import type { Vertex } from './model.js';
import type { Limit } from './problem.js';

/** A partial plan: its parent's placements, and `choice` for the operator that the parent branched on. */
export interface PartialPlan {
  parent: PartialPlan | undefined;
  choice: number;
  estimate: number;
  depth: number;
  serial: number;
  /** Once it is expanded: the index of the operator that its children place. */
  branchedOn: number;
  /** Those of its children that have been expanded in turn. */
  expanded: PartialPlan[] | undefined;
}

/** What d-DAG* keeps of the search before a change. */
export interface EarlierSearch {
  root: PartialPlan;
  /** The index that an operator's earlier configuration has now, or -1 if it is gone. */
  translate: (operator: number, choice: number) => number;
}

/** The size of a `PartialPlan` and its slot in the queue, on a 64-bit heap. */
const BYTES_PER_PLAN = 128;
/** Until local search starts, every so many iterations the search follows best children down to a complete plan. */
const DIVE_EVERY = 256;

const byEstimate = (a: PartialPlan, b: PartialPlan): number =>
  a.estimate - b.estimate || b.depth - a.depth || a.serial - b.serial;

export class DagStar {
  readonly root: PartialPlan;
  private readonly queue = new TinyQueue<PartialPlan>([], byEstimate);
  private readonly heuristic: Heuristic;
  private readonly draft: Draft;
  private readonly start: Choices;
  private readonly choices: Choices;
  private prices: Prices | undefined;
  /** The heuristic's bound for the root. */
  private rootBound = 0;
  private created = 0;
  private revisited = 0;
  private leastDropped = Infinity;

  /** `floor` is a known lower bound on the cost of any plan. The search raises it. */
  constructor(
    private readonly attempt: Attempt,
    private floor = 0,
  ) {
    const { model, settings } = attempt;
    this.heuristic = heuristicFor(model, settings.aggregate, settings.heuristic);
    this.draft = attempt.newDraft();
    if (this.heuristic.placesPinnedFirst) placePinned(this.draft);
    this.start = this.draft.choices.slice();
    this.choices = this.start.slice();
    this.root = this.create(undefined, -1, 0);
  }

  run(earlier?: EarlierSearch): Outcome {
    if (this.floor >= this.attempt.cutoff) return { untried: Infinity };
    if (earlier) this.revisit(this.root, earlier.root, earlier);
    else this.queue.push(this.root);
    const schedule = new Schedule(this.attempt);
    const stoppedBy = this.search(schedule);
    if (stoppedBy && !schedule.hasStarted) this.attempt.offer(completeGreedily(this.attempt.newDraft()));
    const untried = Math.max(
      this.floor,
      Math.min(this.queue.peek()?.estimate ?? Infinity, this.leastDropped),
    );
    return { untried, stoppedBy, revisited: earlier && this.revisited };
  }

  private search(schedule: Schedule): Limit | undefined {
    const { attempt, queue } = this;
    let diving: PartialPlan | undefined;
    for (;;) {
      const plan = diving ?? queue.pop();
      if (!plan || Math.max(this.floor, diving ? 0 : plan.estimate) >= attempt.cutoff) return undefined;
      const limit = this.limitReached();
      if (limit) {
        queue.push(plan);
        return limit;
      }
      if (
        schedule.runIfDue(Math.max(this.floor, Math.min(plan.estimate, queue.peek()?.estimate ?? Infinity)))
      ) {
        if (attempt.settings.heuristic === 'links') this.floor = Math.max(this.floor, schedule.bound);
        queue.push(plan);
        diving = undefined;
        continue;
      }

      const dives =
        diving !== undefined ||
        !attempt.hasPlan ||
        (!schedule.hasStarted && attempt.iterations % DIVE_EVERY === 0);
      attempt.iterations++;
      const children = this.expand(plan);
      diving = dives ? children.shift() : undefined;
      for (const child of children) queue.push(child);
      if (schedule.hasStarted) this.startPricing();
    }
  }

  /** Prices need the cost of a good plan to aim at, and an easy problem is solved before they would help. */
  private startPricing(): void {
    const { model, settings, hasPlan } = this.attempt;
    if (this.prices || !hasPlan || settings.heuristic !== 'links' || model.resources.length === 0) return;
    this.prices = new Prices(
      model,
      settings.aggregate,
      this.attempt.newDraft().setAll(this.start),
      this.rootBound,
    );
  }

  private branch(draft: Draft, preferred?: Vertex): Branching {
    const { attempt, prices } = this;
    const branching = this.heuristic.branch(draft, attempt.cutoff, preferred);
    if (prices?.isActive && branching.bound < attempt.cutoff) {
      prices.sharpen(draft, branching, attempt.cost);
      this.floor = Math.max(this.floor, prices.bound);
    }
    return branching;
  }

  /**
   * d-DAG*: rebuilds the queue as the earlier search left it, with every estimate worked out again.
   * Walking the tree, and not just its leaves, adds the children that a new device makes possible and
   * restores those that were pruned, so the invariant holds after any change.
   */
  private revisit(plan: PartialPlan, was: PartialPlan, earlier: EarlierSearch): void {
    if (was.branchedOn < 0 || this.limitReached()) return this.queue.push(plan);
    this.revisited++;
    const children = this.expand(plan, this.attempt.model.operators[was.branchedOn]);
    const known = plan.branchedOn === was.branchedOn ? (was.expanded ?? []) : [];
    const byChoice = new Map(known.map((child) => [earlier.translate(was.branchedOn, child.choice), child]));
    for (const child of children) {
      if (child.estimate >= this.attempt.cutoff) continue;
      const childWas = byChoice.get(child.choice);
      if (childWas) this.revisit(child, childWas, earlier);
      else this.queue.push(child);
    }
  }

  /** Returns the children worth queueing, best first. A complete plan has none, and is offered instead. */
  private expand(plan: PartialPlan, preferred?: Vertex): PartialPlan[] {
    const { attempt } = this;
    const draft = this.restore(plan);
    if (draft.isComplete) {
      attempt.offer(draft);
      return [];
    }
    // Heuristics check the capacity of devices but not the bandwidth of links, so that is checked here.
    if (attempt.model.flows.length > 0 && draft.overload() > 0) return [];

    const { cutoff, settings } = attempt;
    const { operator, estimates, bound } = this.branch(draft, preferred);
    if (plan === this.root) this.rootBound = bound;
    plan.branchedOn = operator.index;
    if (plan.parent && !settings.fromScratch) (plan.parent.expanded ??= []).push(plan);
    if (bound >= cutoff) return [];

    const children = this.rank(operator, estimates, cutoff).map((choice) => {
      const estimate = Math.max(bound, estimates[choice]!);
      // A child whose estimate is higher only by rounding keeps its parent's, so that the tie is broken by depth.
      return this.create(
        plan,
        choice,
        estimate > plan.estimate * (1 + TOLERANCE / 100) ? estimate : plan.estimate,
      );
    });
    const [bestDropped] = children.splice(Math.ceil((settings.kappa * operator.configs.length) / 100));
    if (bestDropped) this.leastDropped = Math.min(this.leastDropped, bestDropped.estimate);
    return children;
  }

  /** The configurations that could beat `cutoff`: by estimate, then with devices already in use first. */
  private rank({ configs }: Vertex, estimates: Float64Array, cutoff: number): number[] {
    const isNew = (choice: number): number => Number(this.draft.operatorsOn[configs[choice]!.device] === 0);
    const choices = [];
    for (let choice = 0; choice < estimates.length; choice++)
      if (estimates[choice]! < cutoff) choices.push(choice);
    return choices.sort((a, b) => estimates[a]! - estimates[b]! || isNew(a) - isNew(b));
  }

  private restore(plan: PartialPlan): Draft {
    this.choices.set(this.start);
    for (let at = plan; at.parent; at = at.parent) this.choices[at.parent.branchedOn] = at.choice;
    return this.draft.setAll(this.choices);
  }

  private create(parent: PartialPlan | undefined, choice: number, estimate: number): PartialPlan {
    const depth = parent ? parent.depth + 1 : 0;
    return { parent, choice, estimate, depth, serial: this.created++, branchedOn: -1, expanded: undefined };
  }

  private limitReached(): Limit | undefined {
    const isFull = this.created * BYTES_PER_PLAN > this.attempt.settings.memoryLimitMb * 2 ** 20;
    return isFull ? 'memory' : this.attempt.limitReached();
  }
}
