// Predicts the effect of a placement: each sink's latency, and the utilisation of the busiest node or link.
import { ensure, sum } from '../../platform/collections.js';
import { bytesPerMs } from '../../model/link.js';
import type { Path } from '../../transport/links.js';
import type { Network } from './network.js';
import type { Locations } from './placer.js';
import { RESOURCES, type NodeModel } from './node-model.js';
import { type Flow, placedAt, type WorkflowVertex } from './workflow.js';

/** To encode, sign, check and decode a tuple. */
const CODEC = { ms: 0.02, bytesPerMs: 100_000 };
/** Gives an idle input some weight in a mean. */
const IDLE_WEIGHT = 1e-6;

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

export interface Forecast {
  /** By sink step, in ms. */
  latencies: Map<string, number>;
  /** The same without the waits in buffers, which no placement changes. */
  costs: Map<string, number>;
  /** The fullest first. */
  loads: ResourceLoad[];
  fullest: ResourceLoad;
}

export const codecMs = (bytes: number): number => CODEC.ms + bytes / CODEC.bytesPerMs;

const transitMs = ({ delayMs, mbps }: Path, bytes: number): number =>
  delayMs + bytes / bytesPerMs(mbps) + codecMs(bytes);

/** When a tuple reached its task's node, when the task was done with it, and how many buffers it has passed. */
type Times = Record<'entered' | 'done' | 'buffers', number>;

function meanOf<T extends { rate: number }>(items: T[], of: (item: T) => number): number {
  const weight = ({ rate }: T): number => rate + IDLE_WEIGHT;
  return items.length > 0 ? sum(items, (item) => weight(item) * of(item)) / sum(items, weight) : 0;
}

export function forecast(
  tasks: WorkflowVertex[],
  locations: Locations,
  network: Network,
  checkpointMs: number,
): Forecast {
  const places = new Map(tasks.map((task) => [task, placedAt(task, locations.get(task.id)!)]));
  const nodeOf = (task: WorkflowVertex): NodeModel => places.get(task)!.node;

  // Output leaves a node only after its main thread has done all the work that one input causes there.
  const inputRates = new Map<string, number>();
  const workMs = new Map<string, number>();
  const threadOf = (task: WorkflowVertex): string => `${task.region} ${nodeOf(task).id}`;
  for (const [task, { choice }] of places) {
    if (task.unit.kind === 'source' || task.unit.kind === 'buffer') add(inputRates, task.region, task.rate);
    add(workMs, threadOf(task), 1_000 * choice.load.mainThread);
  }
  const times = new Map<WorkflowVertex, Times>();
  const leaves = (task: WorkflowVertex): number => {
    const { entered, done } = times.get(task)!;
    return Math.max(done, entered + workMs.get(threadOf(task))! / (inputRates.get(task.region) || Infinity));
  };

  for (const [task, { node, choice }] of places) {
    const isHere = ({ from }: Flow): boolean => nodeOf(from) === node;
    const arrival = (flow: Flow): number =>
      leaves(flow.from) + transitMs(network.between(nodeOf(flow.from), node), flow.bytes);
    // A broadcast beside other input carries settings or a model, and no result waits for it.
    const direct = task.inputs.filter(({ broadcast }) => !broadcast);
    const mean = (field: keyof Times): number =>
      meanOf(direct.length > 0 ? direct : task.inputs, (flow) =>
        isHere(flow) || field === 'buffers' ? times.get(flow.from)![field] : arrival(flow),
      );
    const isBuffer = task.unit.kind === 'buffer';
    const done = mean('done') + choice.serviceMs;
    const entered = task.unit.kind === 'source' || isBuffer ? done : mean('entered');
    times.set(task, { entered, done, buffers: mean('buffers') + Number(isBuffer) });
  }

  const [latencies, costs] = [new Map<string, number>(), new Map<string, number>()];
  const sinks = tasks.filter(({ unit }) => unit.kind === 'sink');
  for (const name of new Set(sinks.map(({ step }) => step.name))) {
    const own = sinks.filter(({ step }) => step.name === name);
    costs.set(name, meanOf(own, leaves));
    // A buffer releases its records at the next checkpoint.
    latencies.set(
      name,
      costs.get(name)! + (meanOf(own, (task) => times.get(task)!.buffers) * checkpointMs) / 2,
    );
  }
  const loads = loadsOf(places, network);
  return { latencies, costs, loads, fullest: loads[0]! };
}

function loadsOf(places: Map<WorkflowVertex, ReturnType<typeof placedAt>>, network: Network): ResourceLoad[] {
  const loads = new Map<string, ResourceLoad>();
  const use = (kind: ResourceLoad['kind'], task: string, name: string, share: number): void => {
    const load = ensure(loads, name, () => ({ kind, name, share: 0, tasks: [] }));
    load.share += share;
    load.tasks.push(task);
  };
  const names = { mainThread: 'main thread', cpu: 'CPU', ram: 'memory' };
  for (const [{ id, inputs }, { node, choice }] of places) {
    for (const resource of RESOURCES) {
      const isShared = node.local && resource !== 'mainThread';
      const owner = isShared ? 'this machine' : `node ${node.id}`;
      use(
        resource,
        id,
        `the ${names[resource]} of ${owner}`,
        choice.load[resource] / node.capacity[resource],
      );
    }
    for (const { from, rate, bytes } of inputs) {
      const sender = places.get(from)!.node;
      if (sender === node) continue;
      const shareOf = ({ mbps }: Path): number => (rate * bytes) / 1_000 / bytesPerMs(mbps);
      use(
        'link',
        from.id,
        `the link from ${sender.id} to ${node.id}`,
        shareOf(network.between(sender, node)),
      );
      for (const end of [sender, node])
        use('link', from.id, `the uplink of node ${end.id}`, shareOf(network.toBroker(end)));
    }
  }
  return [...loads.values()].sort((a, b) => b.share - a.share);
}

function add(totals: Map<string, number>, key: string, amount: number): void {
  totals.set(key, (totals.get(key) ?? 0) + amount);
}
