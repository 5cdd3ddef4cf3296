// Places tasks from measurements, and keeps the plan good.
//
// `place` answers what cannot wait: it locations the tasks that have no seat, and leaves the rest alone.
// Reviews run beside it, and ask for a move only when the same better plan has been found twice in a row.
import type { Problem } from '../../planner/problem.js';
import { type Cancel, every } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { LinkSpec } from '../../transport/links.js';
import type { Member } from '../member.js';
import { type Forecast, forecast } from './forecast.js';
import { checkPins, pinOf, type Pins } from './pins.js';
import type { Placement, PlacementRequest, Placer, PlacerHost, Seats } from './placer.js';
import { problemOf } from './problem.js';
import { Rebalancer, type Scene } from './rebalancer.js';
import type { Site } from './site.js';
import { hasChoice, type LiveAlgorithm, roundRobin, type Solution, solve, type Solver } from './strategy.js';
import { Survey } from './survey.js';
import { type WorkflowVertex, workflowOf } from './workflow.js';

const PROBE_TICK_MS = 500;
/** For the several plans that an overloaded cluster takes, while a region waits and otherwise. */
const SOLVE_MS = { waiting: 500, review: 3_000 };
const REVIEW_MS = { least: 1_000, aNode: 5 };

export interface LivePlacerOptions {
  /** It runs `algorithm` with `LIVE_AGGREGATE`, and is not called while every task has just one node. */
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
  private readonly survey: Survey;
  private readonly reviewer: Rebalancer;
  /** A task that cannot run for now keeps its seat, and comes back to it. */
  private readonly locations: Seats = new Map();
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
  /** Counts what makes a review's findings out of date. */
  private version = 0;
  private state: 'idle' | 'placing' | 'closed' = 'idle';

  constructor(
    private readonly host: PlacerHost,
    private readonly options: LivePlacerOptions,
  ) {
    const { topology, clock } = host;
    this.survey = new Survey(topology, clock, options);
    this.reviewer = new Rebalancer(clock, this.survey.network);
    this.pins = options.pins ?? new Map();
    this.plan = { algorithm: options.algorithm ?? 'dagstar', cost: 0, iterations: 0 };
    this.cancelProbes = every(clock, PROBE_TICK_MS, () => this.request && this.survey.probe(this.request));
  }

  /** Profiles take a while, so they are asked for as soon as there is a second node to choose. */
  meet(member: Member): void {
    if ((this.firstNode ??= member) === member) return;
    for (const each of [this.firstNode, member]) void this.survey.askForProfiles(each);
  }

  async place(request: PlacementRequest): Promise<Placement> {
    const isFirst = !this.request;
    if (this.request) this.noteChangeOfNodes(this.request.nodes, request.nodes);
    else checkPins(this.pins, request);
    this.version++;
    if (this.state === 'idle') this.state = 'placing';
    try {
      if (isFirst && request.nodes.length > 1) await this.survey.prepare(request.nodes);
      const tasks = await this.seatAll(request);
      this.request = request;
      const locations: Seats = new Map(tasks.map(({ id }) => [id, this.locations.get(id)!]));
      this.predict(tasks);
      if (isFirst) {
        this.reviewer.begin(this.sceneOf(request));
        this.reviewLater();
      }
      const { reason, plan, predicted } = this;
      this.reason = undefined;
      return { locations, plan, predicted, reason };
    } finally {
      if (this.state === 'placing') this.state = 'idle';
    }
  }

  /** Throws, and changes nothing, if a task is sent where it may not run. */
  pin(pins: Pins): void {
    if (this.request) checkPins(pins, this.request);
    this.pins = pins;
    this.reviewer.suggest('cluster', 'the placement file has changed');
    this.replan();
  }

  declareLinks(links: readonly LinkSpec[]): void {
    this.survey.declare(links);
  }

  /** Moves off a node whatever can run elsewhere, until the returned function is called. */
  drain(node: string): Cancel {
    this.draining.add(node);
    this.replan();
    return () => void this.draining.delete(node);
  }

  /** The problem as it is measured now. */
  problem(): Problem | undefined {
    return this.request && problemOf(this.sceneOf(this.request).tasks, this.survey.network);
  }

  async close(): Promise<void> {
    this.state = 'closed';
    this.cancelProbes();
    this.cancelReview?.();
    this.survey.close();
    await this.options.solver.close?.();
  }

  private replan(): void {
    this.version++;
    if (this.request || this.state === 'placing') this.host.replan();
  }

  private noteChangeOfNodes(before: Member[], now: Member[]): void {
    const [had, has] = [new Set(before), new Set(now)];
    const [joined, left] = [now.find((node) => !had.has(node)), before.find((node) => !has.has(node))];
    if (joined) this.reviewer.suggest('cluster', `node ${joined.id} has joined`);
    else if (left) this.reviewer.suggest('cluster', `node ${left.id} has left`);
  }

  private async seatAll(request: PlacementRequest): Promise<WorkflowVertex[]> {
    const { tasks } = this.sceneOf(request);
    const unseated = tasks.filter((task) => !this.siteHeldBy(task.id, task.sites));
    if (unseated.length === 0) return tasks;
    this.reason = unseated.map((task) => this.whyUnseated(task, request)).find(Boolean) ?? this.reason;
    const { locations, plan } = await this.solve(
      this.sceneOf(request, { staying: true }).tasks,
      SOLVE_MS.waiting,
    );
    for (const { id } of unseated) this.locations.set(id, locations.get(id)!);
    if (plan) this.plan.iterations = plan.iterations;
    return tasks;
  }

  private whyUnseated({ id, unit, sites }: WorkflowVertex, { nodes }: PlacementRequest): string | undefined {
    const node = this.locations.get(id)?.node;
    if (node === undefined) return undefined;
    if (pinOf(this.pins, unit, id) === sites[0]!.id) return 'the placement file says so';
    if (this.draining.has(node)) return `node ${node} is leaving`;
    return nodes.some((member) => member.id === node)
      ? `node ${node} may no longer run ${id}`
      : `node ${node} has left`;
  }

  private siteHeldBy(task: string, sites: Site[]): Site | undefined {
    const node = this.locations.get(task)?.node;
    return sites.find(({ id }) => id === node);
  }

  private sceneOf(request: PlacementRequest, { staying = false } = {}): Scene {
    const { topology } = this.host;
    const sites = this.survey.sitesOf(request);
    const members = new Map(request.nodes.map((member) => [member.id, member]));
    const activityOf = (task: string) =>
      members.get(this.locations.get(task)?.node ?? '')?.work?.activity.get(task);
    const tasks = workflowOf({
      topology,
      units: request.units,
      costs: this.survey.costs,
      running: (task) => activityOf(task)?.implementation ?? this.locations.get(task)?.implementation,
      sitesFor: (unit, task) => {
        const all = request.allowed.get(unit.id)!.map((member) => sites.get(member)!);
        const lasting = all.filter(({ id }) => !this.draining.has(id));
        const open = lasting.length > 0 ? lasting : all;
        const pin = pinOf(this.pins, unit, task);
        const only = open.find(({ id }) => id === pin) ?? (staying && this.siteHeldBy(task, open));
        return only ? [only] : open;
      },
    });
    return {
      tasks,
      sites: [...sites.values()],
      // The node decides among implementations, and what it runs comes first among a task's choices.
      locations: new Map([...this.locations].map(([task, { node }]) => [task, { node }])),
      keysOf: (task) => activityOf(task)?.keys ?? 0,
      forecast: (locations) => forecast(tasks, locations, this.survey.network, topology.checkpointMs),
      solve: () => this.solve(tasks, SOLVE_MS.review),
    };
  }

  private async solve(tasks: WorkflowVertex[], limitMs: number): Promise<Solution> {
    const { clock } = this.host;
    const deadline = clock.monotonic() + limitMs;
    const isLate = (): boolean => clock.monotonic() > deadline;
    if (this.plan.algorithm === 'round-robin') return roundRobin(tasks);
    try {
      return await solve(tasks, this.survey.network, this.options.solver, {
        locations: this.locations,
        isLate,
      });
    } catch (error) {
      const message = `the planner failed, so tasks stay where they are or are dealt out in turn: ${messageOf(error)}`;
      if (this.state !== 'closed') this.host.notice({ kind: 'warning', message });
      const keeping = (task: WorkflowVertex): WorkflowVertex => {
        const site = this.siteHeldBy(task.id, task.sites);
        return site ? { ...task, sites: [site] } : task;
      };
      return roundRobin(tasks.map(keeping));
    }
  }

  private predict(tasks: WorkflowVertex[], known?: Forecast): void {
    const { latencies, costs } =
      known ?? forecast(tasks, this.locations, this.survey.network, this.host.topology.checkpointMs);
    const rounded = (ms: number): number => Math.round(ms * 1_000) / 1_000;
    for (const [sink, ms] of latencies) this.predicted.set(sink, rounded(ms));
    this.plan.cost = rounded(Math.max(0, ...costs.values()));
  }

  private reviewLater(): void {
    if (this.state === 'closed') return;
    const ms = Math.max(REVIEW_MS.least, REVIEW_MS.aNode * this.request!.nodes.length);
    this.cancelReview = this.host.clock.after(ms, () => void this.review().finally(() => this.reviewLater()));
  }

  private async review(): Promise<void> {
    const { survey, reviewer, version, options } = this;
    const request = this.request!;
    const crowded = survey.observe(request.nodes);
    if (crowded) reviewer.suggest('costs', `node ${crowded} reports that no selection fits`);
    if (this.state !== 'idle' || request.nodes.some(({ isPresent }) => !isPresent)) return;
    const scene = this.sceneOf(request);
    if (scene.tasks.some((task) => !this.siteHeldBy(task.id, task.sites))) return;
    const now = scene.forecast(scene.locations);
    this.predict(scene.tasks, now);
    if (options.replan === false || this.plan.algorithm === 'round-robin' || !hasChoice(scene.tasks)) return;

    const move = await reviewer.review(scene, now, survey);
    if (!move || this.state !== 'idle') return;
    if (version !== this.version) return reviewer.suggest(move.kind, move.cause);
    reviewer.noteMove(move);
    for (const [task, seat] of move.locations) this.locations.set(task, seat);
    this.plan.iterations = move.plan?.iterations ?? 0;
    this.reason = `${move.cause}: ${move.gain}`;
    this.replan();
  }
}
