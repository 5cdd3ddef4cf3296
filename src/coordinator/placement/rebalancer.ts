import type { Clock } from '../../platform/clock.js';
import { sum } from '../../platform/collections.js';
import type { Forecast } from './forecast.js';
import type { Network } from './network.js';
import type { Seats } from './placer.js';
import { Basis, describeOverload, type Gain, pauseMs, reliefOf, speedUpOf } from './payoff.js';
import { Cooldown } from './cooldown.js';
import type { Site } from './site.js';
import type { Solution } from './strategy.js';
import { seated, type WorkflowVertex } from './workflow.js';

/** The rest after a first move. Costs and loads swing on a busy machine, and a move itself changes them. */
const REST_MS = { cluster: 2_000, costs: 30_000 };
/** Small changes add up, and an overload may find relief later, so it plans this often with no other cause. */
const ROUTINE_MS = { overloaded: 10_000, otherwise: 300_000 };
/** Links that are changing are given this many reviews to settle, so that one change makes one move. */
const MAX_DELAYED_REVIEWS = 4;

/** A running workflow at one moment. */
export interface Scene {
  tasks: WorkflowVertex[];
  sites: Site[];
  locations: Seats;
  keysOf(task: string): number;
  forecast(locations: Seats): Forecast;
  solve(): Promise<Solution>;
}

/** What has changed: the nodes, links or pins, or else the tasks' costs and loads. */
export type CauseKind = keyof typeof REST_MS;

export interface Move extends Solution {
  kind: CauseKind;
  cause: string;
  gain: string;
}

/** Decides whether tasks should move. */
export class Rebalancer {
  private basis: Basis | undefined;
  private causes: Partial<Record<CauseKind, string>> = {};
  private readonly rests: Record<CauseKind, Cooldown>;
  /** The review before found a move that pays. */
  private isSeconding = false;
  private wasOverloaded = false;
  private delayedReviews = 0;
  private plannedAt = 0;

  constructor(
    private readonly clock: Clock,
    private readonly network: Network,
  ) {
    this.rests = { cluster: new Cooldown(clock, REST_MS.cluster), costs: new Cooldown(clock, REST_MS.costs) };
  }

  begin({ tasks, locations, sites }: Scene): void {
    this.basis = new Basis(tasks, locations, sites, this.network);
    this.plannedAt = this.clock.monotonic();
  }

  /** Has it plan again, as soon as that kind of cause may move a task. */
  suggest(kind: CauseKind, cause: string): void {
    this.causes[kind] = cause;
  }

  /** Each kind rests apart, so that swinging costs never delay the answer to a link or a node. */
  noteMove({ kind }: Move): void {
    this.rests[kind].begin();
  }

  async review(
    scene: Scene,
    now: Forecast,
    { isSteady, isWarm }: Record<'isSteady' | 'isWarm', boolean>,
  ): Promise<Move | undefined> {
    const { causes, rests } = this;
    const basis = new Basis(scene.tasks, scene.locations, scene.sites, this.network);
    causes.cluster ??= basis.linkChangeSince(this.basis!);
    causes.costs ??= basis.costChangeSince(this.basis!) ?? this.routineCause(now);
    const kind = causes.cluster === undefined ? 'costs' : 'cluster';
    const cause = causes[kind];
    if (cause === undefined || !rests.cluster.isOver) return undefined;
    if (kind === 'costs' && !(isWarm && rests.costs.isOver)) return undefined;
    if (!isSteady && ++this.delayedReviews <= MAX_DELAYED_REVIEWS) return undefined;

    [this.basis, this.plannedAt] = [basis, this.clock.monotonic()];
    const solution = await scene.solve();
    const gain = this.gainFrom(solution, scene, now);
    // A gain that noise could explain keeps the question open, and is not acted on.
    const wasSeconding = this.isSeconding;
    this.isSeconding = !!gain?.isClear && !wasSeconding;
    if (gain && !(gain.isClear && wasSeconding)) return undefined;
    [this.causes, this.delayedReviews] = [{}, 0];
    return gain && { ...solution, kind, cause, gain: gain.text };
  }

  private routineCause(now: Forecast): string | undefined {
    const sinceMs = this.clock.monotonic() - this.plannedAt;
    const { wasOverloaded } = this;
    this.wasOverloaded = now.fullest.share > 1;
    if (this.wasOverloaded && (!wasOverloaded || sinceMs > ROUTINE_MS.overloaded))
      return describeOverload(now);
    return sinceMs > ROUTINE_MS.otherwise ? 'costs and rates have drifted' : undefined;
  }

  private gainFrom({ locations }: Solution, scene: Scene, now: Forecast): Gain | undefined {
    const moves = scene.tasks.flatMap((task) => {
      const [from, to] = [scene.locations, locations].map((each) => seated(task, each.get(task.id)!).site);
      return from === to ? [] : { task, sites: [from!, to!] };
    });
    if (moves.length === 0) return undefined;
    const farthestMs = Math.max(
      ...moves.map(({ sites }) => sum(sites, (site) => this.network.leg(site).delayMs)),
    );
    const pausedMs = pauseMs(
      farthestMs,
      sum(moves, ({ task }) => scene.keysOf(task.id)),
    );
    const feeders = moves.flatMap(({ task }) => task.inputs.slice(0, 1));
    const involved = new Set([
      ...moves.flatMap(({ sites }) => sites),
      ...feeders.map(({ from }) => seated(from, scene.locations.get(from.id)!).site),
    ]);
    // Only what the move itself gains counts: a node changes implementations by itself, with no pause.
    const next = scene.forecast(new Map([...locations].map(([task, { node }]) => [task, { node }])));
    const relief = reliefOf(now, next);
    if (relief || this.network.areAlike(moves.flatMap(({ sites }) => sites))) return relief;
    return speedUpOf(now, next, { pausedMs, jitterMs: this.network.jitterMs([...involved]) });
  }
}
