// Places tasks from live measurements, and moves them when that pays.
//
// `place` does only what cannot wait: it places the tasks that have no valid location, and leaves the rest alone.
// Periodic reviews run in the background, and move tasks only if they find a better plan twice in a row.
import type { Problem } from '../../planner/problem.js';
import { type Cancel, every } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { LinkSpec } from '../../transport/links.js';
import { stepNameOf, taskIdsOf } from '../../api/execution-graph.js';
import type { Member } from '../membership/member.js';
import { explainMove, type Plan } from './explanation.js';
import { forecast, type ResourceLoad } from './forecast.js';
import { Measurements } from './measurements.js';
import { checkPins, pinOf, type Pins } from './pins.js';
import type { Locations, Placement, PlacementRequest, Placer, PlacerHost } from './placer.js';
import { problemOf } from './problem.js';
import { Rebalancer, type WorkflowSnapshot } from './rebalancer.js';
import type { NodeModel } from './node-model.js';
import { hasChoice, type LiveAlgorithm, roundRobin, type Solution, solve, type Solver } from './strategy.js';
import { type WorkflowVertex, workflowOf } from './workflow.js';

const PROBE_TICK_MS = 500;
/** The time for all the searches that an overloaded cluster needs: while a region waits, and in a review. */
const SOLVE_MS = { waiting: 500, review: 3_000 };
/** After this many reviews with no input and no change, only one in so many makes a forecast. */
const IDLE_REVIEWS = { after: 10, every: 5 };
const REVIEW_MS = { min: 1_000, perNode: 5 };

export interface LivePlacerOptions {
  /** Must run `algorithm` with `LIVE_AGGREGATE`. It is not called while no task has a choice of nodes. */
  solver: Solver;
  /** Default `dagstar`. */
  algorithm?: LiveAlgorithm;
  /** With false, a task moves only when it must. */
  replan?: boolean;
  pins?: Pins;
  links?: readonly LinkSpec[];
  /** Messages a second for each source, until that is measured. */
  expectedRate?: number;
}

export class LivePlacer implements Placer {
  overloads: ResourceLoad[] = [];
  private readonly measurements: Measurements;
  private readonly rebalancer: Rebalancer;
  /** A task that cannot run for now keeps its location, and returns to it. */
  private readonly locations: Locations = new Map();
  /** Shared with the status, and refreshed at each review. */
  private readonly predicted = new Map<string, number>();
  private readonly plan: Placement['plan'];
  private readonly draining = new Set<string>();
  private readonly cancelProbes: Cancel;
  private cancelReview: Cancel | undefined;
  private request: PlacementRequest | undefined;
  private firstNode: Member | undefined;
  private pins: Pins;
  private reason: string | undefined;
  /** What runs, with its latest forecast. */
  private running: Plan | undefined;
  /** Incremented by every change that invalidates a review in progress. */
  private version = 0;
  private quiet = { version: 0, reviews: 0 };
  private state: 'idle' | 'placing' | 'closed' = 'idle';

  constructor(
    private readonly host: PlacerHost,
    private readonly options: LivePlacerOptions,
  ) {
    const { topology, clock } = host;
    this.measurements = new Measurements(topology, clock, options);
    this.rebalancer = new Rebalancer(clock, this.measurements.network);
    this.pins = options.pins ?? new Map();
    this.plan = { algorithm: options.algorithm ?? 'dagstar', cost: 0, iterations: 0 };
    this.cancelProbes = every(
      clock,
      PROBE_TICK_MS,
      () => this.request && this.measurements.probe(this.request, this.overloads.length > 0),
    );
  }

  get costs(): Placer['costs'] {
    return this.measurements.costs;
  }

  /** Profiling is slow, so it starts as soon as there is a second node to choose from. */
  onNodeJoined(member: Member): void {
    if ((this.firstNode ??= member) === member) return;
    for (const each of [this.firstNode, member]) void this.measurements.askForProfiles(each);
  }

  async place(request: PlacementRequest): Promise<Placement> {
    const isFirst = !this.request;
    if (this.request) this.onNodesChange(this.request.nodes, request.nodes);
    else checkPins(this.pins, request);
    this.version++;
    if (this.state === 'idle') this.state = 'placing';
    try {
      if (isFirst && request.nodes.length > 1) await this.measurements.prepare(request.nodes);
      this.forgetRemovedInstances(request);
      const tasks = await this.placeUnplaced(request);
      this.request = request;
      const locations: Locations = new Map(tasks.map(({ id }) => [id, this.locations.get(id)!]));
      const before = this.running;
      const after = this.predict({
        locations,
        forecast: forecast(tasks, locations, this.measurements.network),
      });
      if (isFirst) {
        this.rebalancer.setBaseline(this.snapshotOf(request));
        this.reviewLater();
      }
      const { reason, plan, predicted } = this;
      this.reason = undefined;
      return { locations, plan, predicted, reason, decision: before && explainMove(tasks, before, after) };
    } finally {
      if (this.state === 'placing') this.state = 'idle';
    }
  }

  /** Throws, and changes nothing, if a task is pinned to a node that may not run it. */
  pin(pins: Pins): void {
    if (this.request) checkPins(pins, this.request);
    this.pins = pins;
    this.rebalancer.suggest('cluster', 'the placement file has changed');
    this.replan();
  }

  declareLinks(links: readonly LinkSpec[]): void {
    this.measurements.declare(links);
    this.quiet.reviews = 0;
  }

  /** Moves every task that can run elsewhere off a node, until the returned function is called. */
  drain(node: string): Cancel {
    this.draining.add(node);
    this.replan();
    return () => void this.draining.delete(node);
  }

  /** The problem as it is measured now. */
  problem(): Problem | undefined {
    return this.request && problemOf(this.snapshotOf(this.request).tasks, this.measurements.network);
  }

  async close(): Promise<void> {
    this.state = 'closed';
    this.cancelProbes();
    this.cancelReview?.();
    this.measurements.close();
    await this.options.solver.close?.();
  }

  private replan(): void {
    this.version++;
    if (this.request || this.state === 'placing') this.host.replan();
  }

  private onNodesChange(before: Member[], now: Member[]): void {
    const [had, has] = [new Set(before), new Set(now)];
    const [joined, left] = [now.find((node) => !had.has(node)), before.find((node) => !has.has(node))];
    if (joined) this.rebalancer.suggest('cluster', `node ${joined.id} has joined`);
    else if (left) this.rebalancer.suggest('cluster', `node ${left.id} has left`);
  }

  /** Also forgets the copies on nodes that have left. An instance that is added again is placed where there is room by then. */
  private forgetRemovedInstances({ units }: PlacementRequest): void {
    const [steps, tasks] = [new Set(units.map(({ step }) => step)), new Set(units.flatMap(taskIdsOf))];
    for (const task of this.locations.keys())
      if (steps.has(stepNameOf(task)) && !tasks.has(task)) this.locations.delete(task);
  }

  private async placeUnplaced(request: PlacementRequest): Promise<WorkflowVertex[]> {
    const { tasks } = this.snapshotOf(request);
    const unplaced = tasks.filter((task) => !this.currentNodeOf(task.id, task.nodes));
    if (unplaced.length === 0) return tasks;
    this.reason = unplaced.map((task) => this.whyUnplaced(task, request)).find(Boolean) ?? this.reason;
    const fixed = this.snapshotOf(request, { keepPlaced: true }).tasks;
    const { locations, plan } = await this.solve(fixed, SOLVE_MS.waiting);
    for (const { id } of unplaced) this.locations.set(id, locations.get(id)!);
    if (plan) this.plan.iterations = plan.iterations;
    return tasks;
  }

  private whyUnplaced({ id, unit, nodes }: WorkflowVertex, request: PlacementRequest): string | undefined {
    const node = this.locations.get(id)?.node;
    if (node === undefined) return undefined;
    if (pinOf(this.pins, unit, id) === nodes[0]!.id) return 'the placement file says so';
    if (this.draining.has(node)) return `node ${node} is leaving`;
    return request.nodes.some((member) => member.id === node)
      ? `node ${node} may no longer run ${id}`
      : `node ${node} has left`;
  }

  private currentNodeOf(task: string, nodes: NodeModel[]): NodeModel | undefined {
    const node = this.locations.get(task)?.node;
    return nodes.find(({ id }) => id === node);
  }

  private snapshotOf(request: PlacementRequest, { keepPlaced = false } = {}): WorkflowSnapshot {
    const { topology } = this.host;
    const models = this.measurements.modelsOf(request);
    const members = new Map(request.nodes.map((member) => [member.id, member]));
    const activityOf = (task: string) =>
      members.get(this.locations.get(task)?.node ?? '')?.work?.activity.get(task);
    const tasks = workflowOf({
      topology,
      units: request.units,
      standalone: request.standalone,
      costs: this.measurements.costs,
      running: (task) => activityOf(task)?.implementation ?? this.locations.get(task)?.implementation,
      nodesFor: (unit, task) => {
        const all = request.allowed.get(unit.id)!.map((member) => models.get(member)!);
        const staying = all.filter(({ id }) => !this.draining.has(id));
        const eligible = staying.length > 0 ? staying : all;
        const pin = pinOf(this.pins, unit, task);
        const only =
          eligible.find(({ id }) => id === pin) ?? (keepPlaced && this.currentNodeOf(task, eligible));
        return only ? [only] : eligible;
      },
    });
    return {
      tasks,
      nodes: [...models.values()],
      // Implementations are left out: the node chooses them, and the one that runs is a task's first choice.
      locations: new Map([...this.locations].map(([task, { node }]) => [task, { node }])),
      keysOf: (task) => activityOf(task)?.keys ?? 0,
      forecast: (locations) => forecast(tasks, locations, this.measurements.network),
      solve: () => this.solve(tasks, SOLVE_MS.review),
    };
  }

  private async solve(tasks: WorkflowVertex[], limitMs: number): Promise<Solution> {
    const { clock } = this.host;
    const deadline = clock.monotonic() + limitMs;
    const isLate = (): boolean => clock.monotonic() > deadline;
    if (this.plan.algorithm === 'round-robin') return roundRobin(tasks);
    try {
      return await solve(tasks, this.measurements.network, this.options.solver, {
        locations: this.locations,
        isLate,
        refined: this.plan.algorithm === 'dagstar',
      });
    } catch (error) {
      const message = `the planner failed, so tasks stay where they are or are dealt out in turn: ${messageOf(error)}`;
      if (this.state !== 'closed') this.host.notice({ kind: 'warning', message });
      const keepInPlace = (task: WorkflowVertex): WorkflowVertex => {
        const node = this.currentNodeOf(task.id, task.nodes);
        return node ? { ...task, nodes: [node] } : task;
      };
      return roundRobin(tasks.map(keepInPlace));
    }
  }

  private predict(plan: Plan): Plan {
    const { latencies, costs, loads } = plan.forecast;
    const rounded = (ms: number): number => Math.round(ms * 1_000) / 1_000;
    for (const [sink, ms] of latencies) this.predicted.set(sink, rounded(ms));
    this.overloads = loads.filter(({ share }) => share > 1);
    this.plan.cost = rounded(Math.max(0, ...costs.values()));
    return (this.running = plan);
  }

  private reviewLater(): void {
    if (this.state === 'closed') return;
    const ms = Math.max(REVIEW_MS.min, REVIEW_MS.perNode * this.request!.nodes.length);
    this.cancelReview = this.host.clock.after(ms, () => void this.review().finally(() => this.reviewLater()));
  }

  /** A server may have dozens of idle jobs, whose forecasts would be much of its work. */
  private maySkipReview({ nodes }: PlacementRequest): boolean {
    const { version, quiet } = this;
    const hasInput = nodes.some(({ tasks }) => tasks.some(({ inputRate }) => inputRate > 0));
    const reviews = hasInput || version !== quiet.version ? 0 : quiet.reviews + 1;
    this.quiet = { version, reviews };
    return reviews > IDLE_REVIEWS.after && reviews % IDLE_REVIEWS.every !== 0;
  }

  private async review(): Promise<void> {
    const { measurements, rebalancer, version, options } = this;
    const request = this.request!;
    const saturated = measurements.observe(request.nodes);
    if (saturated) rebalancer.suggest('costs', `node ${saturated} reports that no selection fits`);
    if (this.state !== 'idle' || request.nodes.some(({ isAvailable }) => !isAvailable)) return;
    if (this.maySkipReview(request)) return;
    const snapshot = this.snapshotOf(request);
    if (snapshot.tasks.some((task) => !this.currentNodeOf(task.id, task.nodes))) return;
    const now = snapshot.forecast(snapshot.locations);
    this.predict({ locations: snapshot.locations, forecast: now });
    if (options.replan === false || this.plan.algorithm === 'round-robin' || !hasChoice(snapshot.tasks))
      return;

    const move = await rebalancer.review(snapshot, now, measurements);
    if (!move || this.state !== 'idle') return;
    if (version !== this.version) return rebalancer.suggest(move.kind, move.cause);
    rebalancer.startCooldown(move);
    for (const [task, location] of move.locations) this.locations.set(task, location);
    this.plan.iterations = move.plan?.iterations ?? 0;
    this.reason = `${move.cause}: ${move.gain}`;
    this.replan();
  }
}
