import { type Clock, within } from '../platform/clock.js';
import type { Graph } from '../api/graph.js';
import { ownerOf } from '../api/keys.js';
import { stepNameOf, taskId, type Unit } from '../api/execution-graph.js';
import { type StateSource, StateUnavailable } from '../state/query/queries.js';
import { groupOfRead, type StateRead, type StateReply } from '../state/query/read.js';
import { ConnectionClosed } from '../transport/rpc.js';
import type { Member } from './membership/member.js';
import type { JobScheduler } from './scheduling/job-scheduler.js';

const ANSWER_MS = 10_000;

/** The state of a running topology. Each read goes to the node whose task owns the key group. */
export class LiveState implements StateSource {
  readonly steps: string[];

  constructor(
    topology: Graph,
    private readonly members: ReadonlyMap<string, Member>,
    /** Gives `undefined` until the coordinator leads. */
    private readonly scheduler: () => JobScheduler | undefined,
    private readonly clock: Clock,
  ) {
    this.steps = topology.steps.flatMap((step) =>
      step.kind === 'operator' && step.operator.state ? step.name : [],
    );
  }

  /** Includes the copies of gateways that have not joined this run, since they may have the key. */
  unitsOf(step: string): string[] {
    const scheduler = this.scheduler();
    if (!scheduler?.assignment) throw new StateUnavailable('the topology is still starting');
    const current = scheduler.assignment.units.map(({ id }) => id);
    const { ownership } = scheduler;
    const away = ownership.holdingNodes
      .filter((node) => ownership.holderOf(`${step}@${node}`) && !this.members.get(node)?.isPresent)
      .map((node) => `${step}@${node}`);
    return [...new Set([...current, ...away])].filter((id) => stepNameOf(id) === step);
  }

  async read(id: string, read: StateRead): Promise<StateReply> {
    const unit = this.scheduler()!.assignment!.units.find((each) => each.id === id);
    const node = unit ? this.nodeOf(unit, groupOfRead(read)) : id.slice(id.indexOf('@') + 1);
    if (node === undefined)
      throw new StateUnavailable(`"${id}" is not running: it is starting, or waits for a node`);
    const session = this.members.get(node)?.session;
    const away = (): Error =>
      new StateUnavailable(`"${id}" is on node ${node}, which is not connected`, !id.includes('@'));
    if (!session?.confirmed) throw away();

    const silent = (): Error => new StateUnavailable(`"${id}" is on node ${node}, which does not answer`);
    const call = session.connection.call('readState', { unit: id, read });
    const reply = await within(this.clock, ANSWER_MS, call, silent).catch((error: unknown) => {
      throw error instanceof ConnectionClosed ? away() : error;
    });
    if (reply) return reply;
    throw new StateUnavailable(`"${id}" is not running now: it is starting, moving or recovering`);
  }

  private nodeOf(unit: Unit, group: number): string | undefined {
    const { placement, ownership } = this.scheduler()!;
    const task = taskId(unit, ownerOf(group, unit.parallelism));
    return unit.copyOn ?? ownership.holderOf(unit.id) ?? placement?.locations.get(task)?.node;
  }
}
