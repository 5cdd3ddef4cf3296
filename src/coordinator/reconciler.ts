import { isDeepStrictEqual } from 'node:util';
import { backoffMs, type Clock } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import type { Assignment, Notice } from '../protocol/membership.js';
import type { RegionPlan } from '../checkpoint/plan.js';
import type { Regions } from '../checkpoint/regions.js';
import type { Topology } from '../api/graph.js';
import { type Region, scopeOf, taskIdsOf, unitsOf } from '../api/execution-graph.js';
import { allot, type Allotment, unitsOn } from './allotment.js';
import type { CheckpointOwnership } from './checkpoint-ownership.js';
import { HandOvers } from './hand-overs.js';
import type { LogAssignments } from './log-assignments.js';
import type { Member } from './member.js';
import type { Placement, Placer } from './placement/placer.js';
import { requestFor } from './placement/request.js';
import type { WorkerSession } from './worker-session.js';
import type { Succession } from './succession.js';

/** A pass takes time in proportion to the cluster, so a large one lets changes gather first. */
const GATHER_MS_A_NODE = 1;
const MOVES_NAMED = 6;

export interface ReconcilerHost {
  readonly topology: Topology;
  readonly clock: Clock;
  readonly members: ReadonlyMap<string, Member>;
  readonly homes: LogAssignments;
  readonly custody: CheckpointOwnership;
  readonly succession: Succession;
  /** The steps whose state is not waited for. */
  readonly discard: readonly string[];
  readonly regions: Regions;
  readonly placer: Placer;
  notice(notice: Notice): void;
  onFault(message: string): void;
  onNodeFault(member: Member, error: unknown): void;
}

/** Makes what runs match the nodes that there are. Each pass starts from the facts, so none can be missed. */
export class Reconciler {
  allotment: Allotment | undefined;
  placement: Placement | undefined;
  /** A node is waiting for a region to end here before it takes it over. */
  awaitsRegion = false;
  private state: 'idle' | 'due' | 'running' | 'stale' | 'stopped' = 'idle';
  private failures = 0;
  private readonly handOvers: HandOvers;

  constructor(private readonly host: ReconcilerHost) {
    this.handOvers = new HandOvers(host);
  }

  /** Something has changed. */
  wake(afterMs = GATHER_MS_A_NODE * this.host.members.size): void {
    if (this.state === 'running') this.state = 'stale';
    if (this.state !== 'idle') return;
    this.state = 'due';
    this.host.clock.after(afterMs, () => this.state === 'due' && void this.run());
  }

  stop(): void {
    this.state = 'stopped';
  }

  /** Takes every duty from a node, with the state of its standalone regions. Call it after `stop`. */
  async relieve(session: WorkerSession): Promise<void> {
    const none = { logs: [], standalone: [] };
    await this.host.custody.assign(session, none);
  }

  /** The parts of the driven regions that these nodes can run. Call it once there is an allotment. */
  runnableOn(nodes: Member[]): Region[] {
    return requestFor(this.host.topology, this.allotment!, this.host.homes, nodes).runnable;
  }

  private async run(): Promise<void> {
    this.state = 'running';
    const failed = await this.pass().then(
      () => false,
      (error: unknown) => {
        if (this.state !== 'stopped') this.host.onFault(messageOf(error));
        return true;
      },
    );
    const state = this.state as Reconciler['state'];
    if (state === 'stopped') return;
    this.state = 'idle';
    this.failures = failed ? this.failures + 1 : 0;
    if (failed) this.wake(backoffMs(this.failures));
    else if (state === 'stale') this.wake();
  }

  private async pass(): Promise<void> {
    const { topology, homes, placer, regions } = this.host;
    const members = [...this.host.members.values()];
    const units = unitsOn(topology, members);
    await homes.settle(units);
    const allotment = (this.allotment = allot(topology, units, members, homes));
    this.awaitsRegion = false;
    await this.handOvers.review(allotment);
    const nodes = members.filter((member) => {
      const { logs, standalone } = allotment.duties.get(member)!;
      return this.hasTakenUp(member, { logs, standalone: this.handOvers.ready(standalone, member) });
    });
    // The first plan is worth a moment's wait for the nodes that are about to be ready.
    if (!this.placement && members.some(({ session }) => session?.busy)) return;

    const sessions = new Map(nodes.map(({ id, session }) => [id, session!]));
    const { request, runnable: placeable } = requestFor(topology, allotment, homes, nodes);
    const runnable = this.handOvers.ready(placeable);
    await this.host.custody.take(runnable.flatMap(scopeOf));
    const placement = request.units.length > 0 ? await placer.place(request) : undefined;
    if (this.state === 'stopped') return;
    const planFor = (region: Region): RegionPlan => {
      const tasks = unitsOf(region).flatMap(taskIdsOf);
      const locations = tasks.map((task) => {
        const { node, implementation } = placement!.locations.get(task)!;
        return [task, { worker: sessions.get(node)!, implementation }] as const;
      });
      return { region, locations: new Map(locations) };
    };
    regions.want(runnable.map(planFor));
    if (placement) this.adopt(placement);
  }

  /** Whether a node is doing what it should. If not, it is told to, and a later pass sees the result. */
  private hasTakenUp(member: Member, duties: Assignment): boolean {
    const { session } = member;
    if (!session?.held || session.busy) return false;
    if (!session.isAdmitted) return this.occupy(member, session, this.host.succession.admit(member));
    if (isDeepStrictEqual(session.duties, duties)) return true;
    if (duties.standalone.some(({ id }) => this.host.regions.isActive(id))) {
      this.awaitsRegion = true;
      return false;
    }
    return this.occupy(member, session, this.host.custody.assign(session, duties));
  }

  private occupy(member: Member, session: WorkerSession, work: Promise<void>): false {
    session.busy = true;
    work.then(
      () => {
        session.busy = false;
        this.wake();
      },
      (error: unknown) => session.lost || this.host.onNodeFault(member, error),
    );
    return false;
  }

  private adopt(placement: Placement): void {
    const before = this.placement?.locations;
    this.placement = placement;
    if (!before) {
      const nodes = new Set([...placement.locations.values()].map(({ node }) => node));
      const where = nodes.size > MOVES_NAMED ? `${nodes.size} nodes` : [...nodes].join(', ');
      return this.host.notice({
        kind: 'deploy',
        message: `deploying ${placement.locations.size} tasks on ${where}`,
      });
    }
    const moves = [...placement.locations]
      .filter(([task, { node }]) => (before.get(task)?.node ?? node) !== node)
      .map(([task, { node }]) => `${task} from ${before.get(task)!.node} to ${node}`);
    if (moves.length === 0) return;
    const others = moves.length > MOVES_NAMED ? ` and ${moves.length - MOVES_NAMED} more` : '';
    const reason = placement.reason ?? 'the nodes have changed';
    this.host.notice({
      kind: 'move',
      message: `moving ${moves.slice(0, MOVES_NAMED).join(', ')}${others}, because ${reason}`,
    });
  }
}
