// What a placement asks of each resource: a task's calls in flight, a main thread, cores, memory or a physical link.
import { linkUtilisation, transferMs } from '../../model/link.js';
import { FULL, type Station } from '../../model/queue.js';
import { callShare } from '../../model/task.js';
import { ensure, sum } from '../../platform/collections.js';
import type { Network, Route } from './network.js';
import { type NodeModel, RESOURCES } from './node-model.js';
import type { Locations } from './placer.js';
import { type Choice, type Flow, isHead, placedAt, type WorkflowVertex } from './workflow.js';

const NAMES = { mainThread: 'main thread', cpu: 'CPU', ram: 'memory' };

export interface ResourceLoad {
  /** A `task` is limited by its calls in flight. */
  kind: 'task' | 'mainThread' | 'cpu' | 'ram' | 'link';
  /** For users, such as "the main thread of node edge". */
  name: string;
  /** With a share above 1, the resource cannot keep up. */
  share: number;
  /** The tasks that use the resource. For a link, those that send over it. */
  tasks: string[];
}

/** One kind of visit to a resource: how many come in a second, and the mean and variance of their length. */
type Visits = Record<'rate' | 'ms' | 'variance', number>;

/** A resource that tuples queue for, and how many do so in a second. */
export type Queue = Omit<Station, 'arrivalVariability'> & { rate: number };

interface Site {
  node: NodeModel;
  choice: Choice;
  /** Multiplies the size of the task's output, for the implementations that are chosen for it and before it. */
  outputFactor: number;
}

export class Loads {
  crossings = 0;
  private readonly sites = new Map<WorkflowVertex, Site>();
  private readonly loads = new Map<string, ResourceLoad>();
  private readonly visits = new Map<string, Visits[]>();
  private readonly queues = new Map<string, Queue>();
  private readonly engineShares = new Map<NodeModel, number>();
  /** By region and node: the work that one input causes there, which the main thread does in one turn. */
  private readonly turns = new Map<string, Visits>();

  constructor(
    tasks: WorkflowVertex[],
    locations: Locations,
    private readonly network: Network,
  ) {
    const groups = new Map<string, WorkflowVertex[]>();
    const inputRates = new Map<string, number>();
    for (const task of tasks) {
      this.place(task, placedAt(task, locations.get(task.id)!));
      ensure(groups, this.turnKeyOf(task), () => []).push(task);
      if (isHead(task)) inputRates.set(task.region, (inputRates.get(task.region) ?? 0) + task.rate);
    }
    for (const [key, group] of groups) {
      const turn = this.turnOf(group, inputRates.get(group[0]!.region) ?? 0);
      this.turns.set(key, turn);
      ensure(this.visits, nameOf('mainThread', this.siteOf(group[0]!).node), () => []).push(turn);
    }
  }

  /** The fullest first. */
  get all(): ResourceLoad[] {
    return [...this.loads.values()].sort((a, b) => b.share - a.share);
  }

  /** How far the resources are over capacity, in all. It is a sum of squares, so sharing an overload out lowers it. */
  get excess(): number {
    // The threads of a machine whose cores are short get only their part of those cores.
    const shares = new Map([...this.loads].map(([name, { share }]) => [name, share]));
    for (const node of new Set([...this.sites.values()].map(({ node }) => node))) {
      const thread = nameOf('mainThread', node);
      shares.set(thread, shares.get(thread)! / Math.max(1, shares.get(nameOf('cpu', node))!));
    }
    return sum([...shares.values()], (share) => Math.max(0, share - 1) ** 2);
  }

  siteOf(task: WorkflowVertex): Site {
    return this.sites.get(task)!;
  }

  bytesOf({ from, bytes }: Flow): number {
    return bytes * this.siteOf(from).outputFactor;
  }

  turnMs(task: WorkflowVertex): number {
    return this.turns.get(this.turnKeyOf(task))!.ms;
  }

  threadOf(node: NodeModel): Queue {
    const queue = this.queueAt(nameOf('mainThread', node));
    const cores = this.loads.get(nameOf('cpu', node))!.share * node.capacity.cpu;
    // The engine's own work lengthens the turns. It overloads no thread, since a backlog is handled in larger batches.
    const busy = Math.max(
      queue.utilisation,
      Math.min(FULL, queue.utilisation + this.engineShares.get(node)!),
    );
    const serviceMs = queue.utilisation > 0 ? (queue.serviceMs * busy) / queue.utilisation : 0;
    return { ...queue, serviceMs, utilisation: Math.max(busy, cores / node.cores) };
  }

  callsOf(task: WorkflowVertex): Queue | undefined {
    const { choice } = this.siteOf(task);
    const { serviceVariability, concurrency } = choice;
    if (concurrency === undefined) return undefined;
    const serviceMs = choice.serviceMs + choice.reorderingMs;
    const utilisation = callShare(task.rate, { ...choice, serviceMs });
    return { rate: task.rate, utilisation, serviceMs, serviceVariability, servers: concurrency };
  }

  linksOf({ limits }: Route): Queue[] {
    return limits.map(({ name }) => this.queueAt(name));
  }

  private place(task: WorkflowVertex, { node, choice }: Omit<Site, 'outputFactor'>): void {
    const { id, inputs } = task;
    const inputBytes = sum(inputs, (flow) => flow.rate * flow.bytes);
    const inputFactor =
      task.keepsSize && inputBytes > 0
        ? sum(inputs, (flow) => flow.rate * this.bytesOf(flow)) / inputBytes
        : 1;
    this.sites.set(task, { node, choice, outputFactor: choice.outputFactor * inputFactor });

    this.engineShares.set(node, (this.engineShares.get(node) ?? 0) + choice.engineShare);
    for (const kind of RESOURCES)
      this.use(kind, nameOf(kind, node), id, choice.load[kind] / node.capacity[kind]);
    const calls = this.callsOf(task);
    if (calls) this.use('task', `task ${id}`, id, calls.utilisation);
    for (const flow of inputs) {
      const sender = this.siteOf(flow.from).node;
      if (sender === node) continue;
      this.crossings++;
      const [rate, bytes] = [flow.rate, this.bytesOf(flow)];
      for (const { name, mbps } of this.network.between(sender, node).limits) {
        this.use('link', name, flow.from.id, linkUtilisation(rate * bytes, mbps));
        ensure(this.visits, name, () => []).push({ rate, ms: transferMs(bytes, mbps), variance: 0 });
      }
    }
  }

  private use(kind: ResourceLoad['kind'], name: string, task: string, share: number): void {
    const load = ensure(this.loads, name, () => ({ kind, name, share: 0, tasks: [] }));
    load.share += share;
    load.tasks.push(task);
  }

  private turnKeyOf(task: WorkflowVertex): string {
    return `${task.region} ${this.siteOf(task).node.id}`;
  }

  /** Tuples that stem from one input of the region arrive together, and share a turn. */
  private turnOf(group: WorkflowVertex[], inputRate: number): Visits {
    const { node } = this.siteOf(group[0]!);
    const enteringRate = (task: WorkflowVertex): number =>
      isHead(task)
        ? task.rate
        : sum(task.inputs, (flow) => (this.siteOf(flow.from).node === node ? 0 : flow.rate));
    const rate = Math.min(inputRate, sum(group, enteringRate));
    const steps = new Map<string, Record<'calls' | 'ms' | 'squares', number>>();
    for (const task of rate > 0 ? group : []) {
      const { syncMs, serviceVariability } = this.siteOf(task).choice;
      const step = ensure(steps, task.step.name, () => ({ calls: 0, ms: 0, squares: 0 }));
      const calls = task.rate / rate;
      step.calls += calls;
      step.ms += calls * syncMs;
      step.squares += calls * syncMs ** 2 * (1 + serviceVariability);
    }
    const all = [...steps.values()];
    // A step that runs in only some turns makes their length vary.
    const variance = sum(all, ({ calls, ms, squares }) => squares - ms ** 2 / Math.max(1, calls));
    return { rate, ms: sum(all, ({ ms }) => ms), variance };
  }

  private queueAt(name: string): Queue {
    return ensure(this.queues, name, () => {
      const visits = this.visits.get(name)!;
      const rate = sum(visits, (each) => each.rate);
      const busyMs = sum(visits, (each) => each.rate * each.ms);
      if (busyMs === 0) return { rate, utilisation: 0, serviceMs: 0, serviceVariability: 0 };
      const squares = sum(visits, (each) => each.rate * (each.ms ** 2 + each.variance));
      const serviceVariability = Math.max(0, (rate * squares) / busyMs ** 2 - 1);
      return { rate, utilisation: busyMs / 1_000, serviceMs: busyMs / rate, serviceVariability };
    });
  }
}

function nameOf(kind: keyof typeof NAMES, { id, local }: NodeModel): string {
  return `the ${NAMES[kind]} of ${local && kind !== 'mainThread' ? 'this machine' : `node ${id}`}`;
}
