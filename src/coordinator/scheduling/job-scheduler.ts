// Makes what runs match the nodes that the cluster has. Any change schedules a reconciliation pass, and each pass
// starts from the current state rather than from an event, so no change can be missed.
import { isDeepStrictEqual } from 'node:util';
import { backoffMs, type Clock } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { Random } from '../../platform/random.js';
import type { Assignment, Notice } from '../../protocol/membership.js';
import type { RegionPlan } from '../../checkpoint/plan.js';
import { Regions } from '../../checkpoint/regions.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import type { CheckpointStore } from '../../stores/checkpoints/store.js';
import { checkpointMsOf } from '../../api/graph.js';
import type { JobGraph } from '../../api/job-graph.js';
import { type Region, scopeOf, stepNameOf, taskIdsOf, unitsOf } from '../../api/execution-graph.js';
import { assignJob, type JobAssignment, scaleAssignment, unitsOn } from './job-assignment.js';
import { LogAssignments } from './log-assignments.js';
import type { Member } from '../membership/member.js';
import type { WorkerSession } from '../membership/worker-session.js';
import type { Placement, PlacementRequest, Placer, PlacerHost } from '../placement/placer.js';
import type { Pins } from '../placement/pins.js';
import { type Deployment, Scaler } from '../scaling/scaler.js';
import { requestFor } from './placement-request.js';
import { CheckpointOwnership } from './checkpoint-ownership.js';
import type { LeftoverPolicy } from './leftover-policy.js';
import { SavepointManager, type SavepointRequest } from './savepoint-manager.js';
import { StateMigration } from './state-migration.js';

/** A pass takes time in proportion to the cluster, so a larger cluster batches its changes for longer. */
const DEBOUNCE_MS_PER_NODE = 1;
const MAX_NAMES_IN_NOTICE = 6;

export interface SchedulerContext {
  topology: JobGraph;
  clock: Clock;
  random: Random;
  startedAt: number;
  members: ReadonlyMap<string, Member>;
  store: CheckpointStore;
  policy: LeftoverPolicy;
  savepoints?: SavepointRequest;
  /** The store has just been emptied. */
  fresh?: boolean;
  createPlacer: (host: PlacerHost) => Placer;
  notice: (notice: Notice) => void;
  warn: (message: string) => void;
  /** A region has started or stopped running, or the placement has changed. */
  onStateChange: () => void;
  onFault: (message: string) => void;
  onNodeFault: (member: Member, error: unknown) => void;
  onStoreLost: (error: Error) => void;
}

export class JobScheduler {
  /** Drives the regions that are not standalone. */
  readonly regions: Regions;
  readonly placer: Placer;
  readonly scaler: Scaler;
  readonly migration: StateMigration;
  /** From the latest pass. */
  assignment: JobAssignment | undefined;
  placement: Placement | undefined;
  private readonly savepoints: SavepointManager;
  private allowed: PlacementRequest['allowed'] = new Map();
  /** A region must stop on the coordinator before a node can run it standalone. */
  private isWaitingForRegion = false;
  /** A plan that waits for the dormant nodes that it has woken. */
  private postponed: Placement | undefined;
  /** `stale` means that something changed during the running pass. */
  private state: 'idle' | 'due' | 'running' | 'stale' | 'stopped' = 'idle';
  private failures = 0;

  private constructor(
    private readonly context: SchedulerContext,
    private readonly logs: LogAssignments,
    readonly ownership: CheckpointOwnership,
    /** The topology has run before with this store. */
    readonly isResuming: boolean,
  ) {
    const { topology, clock, notice } = context;
    const onStateChange = (): void => {
      context.onStateChange();
      if (this.isWaitingForRegion) this.reconcile();
    };
    const checkpointMs = checkpointMsOf(topology, 'coordinated');
    this.regions = new Regions({ ...context, checkpointMs, onStateChange });
    this.placer = context.createPlacer({ topology, clock, notice, replan: () => this.reconcile() });
    this.scaler = new Scaler({ topology, clock, notice, onRescale: () => this.reconcile() });
    this.savepoints = new SavepointManager(context, ownership);
    this.migration = new StateMigration(context, logs, ownership, this.savepoints);
  }

  static async load(context: SchedulerContext): Promise<JobScheduler> {
    const { topology, members, store, policy, warn } = context;
    // `homes` is the stored name of the log assignments.
    const file = new MetadataFile<Map<string, string>>(store.blobs, 'homes', warn);
    const logs = new LogAssignments(topology, members, file, warn, policy.discard);
    const [isResuming, ownership] = await Promise.all([logs.load(), CheckpointOwnership.load(store, warn)]);
    return new JobScheduler(context, logs, ownership, isResuming);
  }

  /** Schedules a pass. */
  reconcile(afterMs = DEBOUNCE_MS_PER_NODE * this.context.members.size): void {
    if (this.state === 'running') this.state = 'stale';
    if (this.state !== 'idle') return;
    this.state = 'due';
    this.context.clock.after(afterMs, () => this.state === 'due' && void this.run());
  }

  stop(): void {
    this.state = 'stopped';
    this.savepoints.stop();
  }

  /** Whether every task runs where the plan has it, and every source is subscribed. */
  isFullyRunning(): boolean {
    const { assignment, placement } = this;
    if (!assignment || !placement) return false;
    return [...assignment.byNode].every(runsItsAssignment) && this.areRunning(assignment.coordinated);
  }

  /** Whether some remote nodes are absent, something runs, and so does everything that can run without them. */
  isPartlyRunning(): boolean {
    const { assignment, placement } = this;
    if (!assignment || !placement) return false;
    const here = [...assignment.byNode].filter(([{ spec, session }]) => !spec.remote || session);
    const nodes = here.map(([member]) => member);
    if (here.length === assignment.byNode.size) return false;
    if (!nodes.every(({ isAvailable }) => isAvailable) || !here.every(runsItsAssignment)) return false;
    const { runnable } = requestFor(this.context.topology, assignment, this.logs, nodes);
    const somethingRuns = runnable.length > 0 || here.some(([, { standalone }]) => standalone.length > 0);
    return somethingRuns && this.areRunning(runnable);
  }

  /** What runs now, for the scaler. A step that `pins` names stays on one node. */
  deployment(pins: Pins | undefined): Deployment {
    const { regions, placement, assignment, allowed, context } = this;
    const statuses = new Map(regions.status().map((status) => [status.id, status]));
    const coordinated = regions.planned.map((region) => {
      const { epoch, storeError } = statuses.get(region.id)!;
      return { region, epoch: regions.isSettled(region.id) && !storeError ? epoch : undefined };
    });
    const standalone = [...(assignment?.standalone ?? [])].flatMap(([region, { work }]) => {
      const status = work?.regions.find(({ id }) => id === region.id);
      return status
        ? { region, epoch: status.state === 'running' && !status.storeError ? status.epoch : undefined }
        : [];
    });
    return {
      regions: [...coordinated, ...standalone],
      hostOf: (task) => context.members.get(placement?.locations.get(task)?.node ?? ''),
      nodesFor: (unit) => (allowed.get(unit) ?? []).slice(0, pins?.has(stepNameOf(unit)) ? 1 : Infinity),
      forecast: this.placer.overloads,
    };
  }

  private areRunning(regions: Region[]): boolean {
    const isRunning = (task: string): boolean =>
      !!this.context.members.get(this.placement?.locations.get(task)?.node ?? '')?.work?.activity.has(task);
    return regions.every(
      (region) => this.regions.isSettled(region.id) && unitsOf(region).flatMap(taskIdsOf).every(isRunning),
    );
  }

  private async run(): Promise<void> {
    this.state = 'running';
    const failed = await this.pass().then(
      () => false,
      (error: unknown) => {
        if (this.state !== 'stopped') this.context.onFault(messageOf(error));
        return true;
      },
    );
    const state = this.state as JobScheduler['state'];
    if (state === 'stopped') return;
    this.state = 'idle';
    this.failures = failed ? this.failures + 1 : 0;
    if (failed) this.reconcile(backoffMs(this.failures));
    else if (state === 'stale') this.reconcile();
  }

  private async pass(): Promise<void> {
    const { context, logs, migration } = this;
    const { topology } = context;
    const members = [...context.members.values()];
    const units = unitsOn(topology, members);
    await logs.assign(units);
    const assignment = (this.assignment = scaleAssignment(
      assignJob(topology, units, members, logs),
      this.scaler.parallelism,
    ));
    this.isWaitingForRegion = false;
    await migration.reviewBlocked(assignment);
    const nodes = members.filter((member) => {
      const own = assignment.byNode.get(member)!;
      return this.ensureAssigned(member, { ...own, standalone: migration.unblocked(own.standalone, member) });
    });
    for (const node of nodes) node.wakingMs = undefined;
    for (const [member, own] of assignment.byNode) if (own.logs.length > 0) member.wake();
    // The first plan waits for the nodes that are about to be ready.
    if (!this.placement && members.some(({ session }) => session?.busy)) return;

    const sessions = new Map(nodes.map(({ id, session }) => [id, session!]));
    const candidates = members.filter(({ id, isOnCall }) => sessions.has(id) || isOnCall);
    const { request, runnable: placeable } = requestFor(topology, assignment, logs, candidates);
    const runnable = migration.unblocked(placeable);
    await this.ownership.take(runnable.flatMap(scopeOf));
    const placement = request.units.length > 0 ? await this.place(request) : undefined;
    if (this.state === 'stopped') return;
    // Tasks go on where they are until their new nodes are ready. A node that joins, or fails to, causes another pass.
    const used = new Set([...(placement?.locations.values() ?? [])].map(({ node }) => node));
    const awaited = candidates.filter(({ id }) => used.has(id) && !sessions.has(id));
    for (const member of awaited) member.wake();
    this.postponed = awaited.length > 0 ? placement : undefined;
    if (this.postponed) return;

    const planFor = (region: Region): RegionPlan => {
      const tasks = unitsOf(region).flatMap(taskIdsOf);
      const locations = tasks.map((task) => {
        const { node, implementation } = placement!.locations.get(task)!;
        return [task, { worker: sessions.get(node)!, implementation }] as const;
      });
      return { region, locations: new Map(locations) };
    };
    this.regions.want(runnable.map(planFor));
    this.allowed = request.allowed;
    for (const node of nodes) this.rescaleStandalone(sessions.get(node.id)!, assignment.byNode.get(node)!);
    if (!placement) return;
    const notice = describeChange(this.placement, placement);
    this.placement = placement;
    if (notice) context.notice(notice);
    // A standalone region may have been running all along, and an idle node sends no further report.
    context.onStateChange();
  }

  /** The placer explains a move only once, so a postponed plan passes its explanation on. */
  private async place(request: PlacementRequest): Promise<Placement> {
    const placement = await this.placer.place(request);
    const { reason, decision } = !placement.reason && this.postponed ? this.postponed : placement;
    return { ...placement, reason, decision };
  }

  /** Whether a node has this assignment. If not, starts admitting or assigning it, and a later pass checks again. */
  private ensureAssigned(member: Member, assignment: Assignment): boolean {
    const { session } = member;
    if (!session?.heldParts || session.busy) return false;
    if (!session.isAdmitted) this.keepBusy(member, session, this.migration.admit(member));
    else if (isDeepStrictEqual(session.assignment, assignment)) return true;
    else if (assignment.standalone.some(({ id }) => this.regions.isActive(id)))
      this.isWaitingForRegion = true;
    else this.keepBusy(member, session, this.ownership.assign(session, assignment));
    return false;
  }

  private rescaleStandalone(session: WorkerSession, { standalone }: Assignment): void {
    const own = new Set(standalone.flatMap(scopeOf));
    const parallelism = new Map([...this.scaler.parallelism].filter(([unit]) => own.has(unit)));
    if (own.size === 0 || isDeepStrictEqual(parallelism, session.parallelism)) return;
    session.parallelism = parallelism;
    session.connection.notify('rescale', parallelism);
  }

  private keepBusy(member: Member, session: WorkerSession, until: Promise<void>): void {
    session.busy = true;
    until.then(
      () => {
        session.busy = false;
        this.reconcile();
      },
      (error: unknown) => session.lost || this.context.onNodeFault(member, error),
    );
  }
}

function runsItsAssignment([{ work }, { logs, standalone }]: [Member, Assignment]): boolean {
  return (
    logs.every(({ id }) => work?.logs.some((log) => log.id === id && log.connected)) &&
    standalone.every(({ id }) =>
      work?.regions.some((region) => region.id === id && region.state === 'running'),
    )
  );
}

function describeChange(
  before: Placement | undefined,
  { locations, reason, decision }: Placement,
): Notice | undefined {
  if (!before) {
    const nodes = new Set([...locations.values()].map(({ node }) => node));
    const where = nodes.size > MAX_NAMES_IN_NOTICE ? `${nodes.size} nodes` : [...nodes].join(', ');
    return { kind: 'deploy', message: `deploying ${locations.size} tasks on ${where}` };
  }
  const moves = [...locations].flatMap(([task, { node }]) => {
    const from = before.locations.get(task)?.node ?? node;
    return from === node ? [] : `${task} from ${from} to ${node}`;
  });
  if (moves.length === 0) return undefined;
  const named = moves.slice(0, MAX_NAMES_IN_NOTICE).join(', ');
  const others = moves.length > MAX_NAMES_IN_NOTICE ? ` and ${moves.length - MAX_NAMES_IN_NOTICE} more` : '';
  const message = `moving ${named}${others}, because ${reason ?? 'the nodes have changed'}`;
  return { kind: 'move', message, decision };
}
