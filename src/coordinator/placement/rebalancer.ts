import { backoffMs, type Clock } from '../../platform/clock.js';
import { sum } from '../../platform/collections.js';
import type { Forecast } from './forecast.js';
import type { Network } from './network.js';
import type { Locations } from './placer.js';
import {
  Baseline,
  describeOverload,
  type Gain,
  pauseMs,
  reliefOf,
  shortcutOf,
  speedUpOf,
} from './move-benefit.js';
import type { NodeModel } from './node-model.js';
import { refine } from './refine.js';
import type { Solution } from './strategy.js';
import { placedAt, type WorkflowVertex } from './workflow.js';

/** The cooldown after a first move. Costs and loads fluctuate on a busy machine, and a move itself changes them. */
const COOLDOWN_MS = { cluster: 2_000, costs: 30_000 };
const MAX_COOLDOWN_MS = 600_000;
const MIN_CALM_MS = 60_000;
/** How often to plan with no other cause, since small changes add up and an overload may become curable. */
const ROUTINE_MS = { overloaded: 10_000, otherwise: 300_000 };
/** Costs and rates that keep shifting are planned for this often. */
const SHIFTING_MS = 5_000;
/** Conditions have settled when nothing has shifted for this long. Only then may tasks move just to shorten a route. */
const SETTLED_MS = 20_000;
/** How long an overload is left to the cheaper remedies: another implementation, or more instances. */
const CHEAPER_REMEDY_MS = 10_000;
/** Links that are changing are given this many reviews to settle, so that one change makes one move. */
const MAX_DELAYED_REVIEWS = 4;

/** A running workflow at one moment. */
export interface WorkflowSnapshot {
  tasks: WorkflowVertex[];
  nodes: NodeModel[];
  locations: Locations;
  keysOf(task: string): number;
  forecast: (locations: Locations) => Forecast;
  solve(): Promise<Solution>;
}

/** What has changed: the nodes, links or pins, or else the tasks' costs and loads. */
type CauseKind = keyof typeof COOLDOWN_MS;

export interface Move extends Solution {
  kind: CauseKind;
  cause: string;
  gain: string;
}

/** Decides whether tasks should move. */
export class Rebalancer {
  private baseline: Baseline | undefined;
  private causes: Partial<Record<CauseKind, string>> = {};
  private readonly cooldowns: Record<CauseKind, Cooldown>;
  /** The previous review found a worthwhile move, which this review must confirm. */
  private isConfirming = false;
  private overloadedSince: number | undefined;
  private shiftedAt = 0;
  private delayedReviews = 0;
  private plannedAt = 0;

  constructor(
    private readonly clock: Clock,
    private readonly network: Network,
  ) {
    this.cooldowns = {
      cluster: new Cooldown(clock, COOLDOWN_MS.cluster),
      costs: new Cooldown(clock, COOLDOWN_MS.costs),
    };
  }

  setBaseline({ tasks, locations, nodes }: WorkflowSnapshot): void {
    this.baseline = new Baseline(tasks, locations, nodes, this.network);
    this.plannedAt = this.shiftedAt = this.clock.monotonic();
  }

  /** Requests a new plan, as soon as the cooldown for this kind of cause is over. */
  suggest(kind: CauseKind, cause: string): void {
    this.causes[kind] = cause;
  }

  /** Each kind has its own cooldown, so that fluctuating costs never delay the response to a link or a node. */
  startCooldown({ kind }: Move): void {
    this.cooldowns[kind].begin();
  }

  async review(
    snapshot: WorkflowSnapshot,
    now: Forecast,
    { isSteady, isWarm }: Record<'isSteady' | 'isWarm', boolean>,
  ): Promise<Move | undefined> {
    const { causes, cooldowns } = this;
    const baseline = new Baseline(snapshot.tasks, snapshot.locations, snapshot.nodes, this.network);
    const at = this.clock.monotonic();
    const [linkShift, costShift] = [
      baseline.linkChangeSince(this.baseline!),
      baseline.costChangeSince(this.baseline!),
    ];
    if (linkShift ?? costShift) this.shiftedAt = at;
    this.overloadedSince = now.fullest.share > 1 ? (this.overloadedSince ?? at) : undefined;
    causes.cluster ??= linkShift;
    causes.costs ??= (at - this.plannedAt > SHIFTING_MS ? costShift : undefined) ?? this.routineCause(now);
    const kind = causes.cluster === undefined ? 'costs' : 'cluster';
    const cause = causes[kind];
    if (cause === undefined || !cooldowns.cluster.isOver) return undefined;
    if (kind === 'costs' && !(isWarm && cooldowns.costs.isOver)) return undefined;
    if (this.awaitsCheaperRemedy(snapshot, now)) return undefined;
    if (!isSteady && ++this.delayedReviews <= MAX_DELAYED_REVIEWS) return undefined;

    [this.baseline, this.plannedAt] = [baseline, this.clock.monotonic()];
    const solution = await snapshot.solve();
    const gain = this.gainFrom(solution, snapshot, now);
    // A gain that noise could explain causes no move, but the next review plans again.
    const wasConfirming = this.isConfirming;
    this.isConfirming = !!gain?.isClear && !wasConfirming;
    if (gain && !(gain.isClear && wasConfirming)) return undefined;
    [this.causes, this.delayedReviews] = [{}, 0];
    return gain && { ...solution, kind, cause, gain: gain.text };
  }

  private get isSettled(): boolean {
    return this.clock.monotonic() >= this.shiftedAt + SETTLED_MS;
  }

  private awaitsCheaperRemedy({ tasks, locations, forecast }: WorkflowSnapshot, now: Forecast): boolean {
    if (this.clock.monotonic() - (this.overloadedSince ?? -Infinity) > CHEAPER_REMEDY_MS) return false;
    const needsInstances = now.loads.some(({ kind, share }) => kind === 'task' && share > 1);
    return (
      needsInstances || forecast(refine(tasks, locations, this.network, { mayMove: false })).excess === 0
    );
  }

  private routineCause(now: Forecast): string | undefined {
    const sinceMs = this.clock.monotonic() - this.plannedAt;
    const { overloadedSince, plannedAt } = this;
    if (overloadedSince !== undefined && (plannedAt < overloadedSince || sinceMs > ROUTINE_MS.overloaded))
      return describeOverload(now.fullest);
    if (this.isSettled && plannedAt < this.shiftedAt + SETTLED_MS) return 'costs and rates have settled';
    return sinceMs > ROUTINE_MS.otherwise ? 'costs and rates have drifted' : undefined;
  }

  private gainFrom({ locations }: Solution, snapshot: WorkflowSnapshot, now: Forecast): Gain | undefined {
    const moves = snapshot.tasks.flatMap((task) => {
      const [from, to] = [snapshot.locations, locations].map(
        (each) => placedAt(task, each.get(task.id)!).node,
      );
      return from === to ? [] : { task, nodes: [from!, to!] };
    });
    if (moves.length === 0) return undefined;
    const farthestMs = Math.max(
      ...moves.map(({ nodes }) => sum(nodes, (node) => this.network.toBroker(node).delayMs)),
    );
    const pausedMs = pauseMs(
      farthestMs,
      sum(moves, ({ task }) => snapshot.keysOf(task.id)),
    );
    const feeders = moves.flatMap(({ task }) => task.inputs.slice(0, 1));
    const involved = new Set([
      ...moves.flatMap(({ nodes }) => nodes),
      ...feeders.map(({ from }) => placedAt(from, snapshot.locations.get(from.id)!).node),
    ]);
    // Count only the gain from moving: a node can switch implementations by itself, with no pause.
    const next = snapshot.forecast(new Map([...locations].map(([task, { node }]) => [task, { node }])));
    const relief = reliefOf(now, next);
    const shortcut = this.isSettled ? shortcutOf(now, next) : undefined;
    if (relief || shortcut || this.network.areAlike(moves.flatMap(({ nodes }) => nodes)))
      return relief ?? shortcut;
    return speedUpOf(now, next, { pausedMs, jitterMs: this.network.jitterMs([...involved]) });
  }
}

/** A wait after a move. The wait doubles with each move, and resets after a calm period. */
class Cooldown {
  private recentMoves = 0;
  private until = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly firstMs: number,
  ) {}

  get isOver(): boolean {
    return this.clock.monotonic() >= this.until;
  }

  begin(): void {
    const now = this.clock.monotonic();
    const calmMs = Math.max(MIN_CALM_MS, 2 * this.lengthMs);
    this.recentMoves = now - this.until > calmMs ? 1 : this.recentMoves + 1;
    this.until = now + this.lengthMs;
  }

  private get lengthMs(): number {
    return backoffMs(this.recentMoves, this.firstMs, MAX_COOLDOWN_MS);
  }
}
