// Turns a workflow and a network into the planner's input, whose size does not grow with the number of gateways.
import type { Configuration, Device, Edge, Link, Operator, Problem } from '../../planner/problem.js';
import { sum } from '../../platform/collections.js';
import { bytesPerMs } from '../../model/link.js';
import type { Path } from '../../transport/links.js';
import { codecMs } from './forecast.js';
import type { Network } from './network.js';
import type { Locations } from './placer.js';
import { type Load, RESOURCES, type NodeModel } from './node-model.js';
import { type Flow, type WorkflowVertex } from './workflow.js';

/** No node can have this name. */
export const BROKER = '(broker)';
/** This many nodes have their copies of `onEach` steps planned individually. The other copies are merged. */
const SAMPLED_COPIES = 8;
/** How many of the nearest nodes are considered for each task, besides the nodes in use. */
const NEAREST_NODES = 12;
/** Between two parallel steps with more channels than this, channels are merged into fewer edges. */
const MAX_CHANNELS = 64;
/** A penalty on traffic, so that of two equally fast plans the one that sends less wins. */
const TRAFFIC_MS_PER_MB_A_SECOND = 1;
/** A penalty on moving, so that no task moves for nothing. */
const MOVE_MS = 0.05;

export interface ProblemOptions {
  /** Where tasks are now. */
  locations?: Locations;
  /** The shares of the load and of the traffic that must fit. */
  load?: number;
  traffic?: number;
}

export function problemOf(tasks: WorkflowVertex[], network: Network, options: ProblemOptions = {}): Problem {
  const { locations, load = 1, traffic = 1 } = options;
  const copied = [...new Set(tasks.flatMap(({ unit }) => unit.copyOn ?? []))];
  const { nodes, nodesFor } = shortlist(tasks, network, copied.slice(0, SAMPLED_COPIES), locations);
  const listed = new Set(nodes.map(({ id }) => id));
  const isMerged = ({ unit }: WorkflowVertex): boolean => !!unit.copyOn && !listed.has(unit.copyOn);
  const idOf = (task: WorkflowVertex): string => (isMerged(task) ? `${task.step.name}@(others)` : task.id);

  const operators = new Map<string, Operator>();
  const edges = new Map<string, Required<Edge>>();
  for (const task of tasks) {
    const id = idOf(task);
    if (isMerged(task)) operators.set(id, { id, costs: { [BROKER]: 0 } });
    else {
      const configurations = nodesFor(task).flatMap((node) => configurationsOf(task, node, load, locations));
      operators.set(id, { id, configurations, blocking: isBlocking(task) });
    }
    for (const { from, rate, bytes } of mergedInputsOf(task)) {
      const key = `${idOf(from)} ${id}`;
      if (!edges.has(key))
        edges.set(key, { from: idOf(from), to: id, bytes, rate: 0, hopCost: codecMs(bytes) });
      edges.get(key)!.rate += (traffic * rate) / 1_000;
      edges.get(key)!.hopCost += (TRAFFIC_MS_PER_MB_A_SECOND * rate * bytes) / 1e6;
    }
  }
  return {
    version: 1,
    description:
      'Times are in ms, mainThread and cpu in cores, and ram in MB. A run solves it with --aggregate sum.',
    ...networkOf(nodes, network, tasks.some(isMerged)),
    operators: [...operators.values()],
    edges: [...edges.values()],
  };
}

/** The share of the load that the local nodes' machine can carry, however the load is spread among them. */
export function machineShare(tasks: WorkflowVertex[]): number {
  const bound = tasks.filter(({ nodes }) => nodes.every(({ local }) => local));
  const shareOf = (resource: 'cpu' | 'ram'): number =>
    sum(bound, (task) => {
      const node = task.nodes[0]!;
      return Math.min(...task.choicesOn(node).map(({ load }) => load[resource])) / node.capacity[resource];
    });
  return 1 / Math.max(1, shareOf('cpu'), shareOf('ram'));
}

function shortlist(
  tasks: WorkflowVertex[],
  network: Network,
  sampled: string[],
  locations: Locations | undefined,
) {
  const needed = new Set<NodeModel>();
  for (const { id, unit, nodes } of tasks) {
    const nodeId = unit.copyOn ?? (nodes.length === 1 ? nodes[0]!.id : locations?.get(id)?.node);
    const node = nodes.find((each) => each.id === nodeId);
    if (node && (!unit.copyOn || sampled.includes(node.id))) needed.add(node);
  }
  const byNearness = (a: NodeModel, b: NodeModel): number =>
    network.toBroker(a).delayMs - network.toBroker(b).delayMs;
  for (const { unit, nodes } of tasks) {
    if (unit.copyOn) continue;
    const count = network.isShaped ? Infinity : Math.max(NEAREST_NODES, unit.parallelism);
    for (const node of nodes.toSorted(byNearness).slice(0, count)) needed.add(node);
  }
  return {
    nodes: [...needed],
    nodesFor: ({ nodes }: WorkflowVertex) => nodes.filter((node) => needed.has(node)),
  };
}

function configurationsOf(
  task: WorkflowVertex,
  node: NodeModel,
  share: number,
  locations: Locations | undefined,
): Configuration[] {
  const current = locations?.get(task.id)?.node ?? node.id;
  return task.choicesOn(node).map(({ implementation, serviceMs, penaltyMs, load }) => ({
    device: node.id,
    ...(implementation !== undefined && { implementation }),
    cost: serviceMs + penaltyMs + (current === node.id ? 0 : MOVE_MS),
    load: scaled(load, share),
  }));
}

const scaled = (load: Load, share: number): Load =>
  Object.fromEntries(RESOURCES.map((resource) => [resource, load[resource] * share])) as Load;

const isBlocking = ({ step }: WorkflowVertex): boolean =>
  step.inputs.length > 1 || (step.kind === 'operator' && !!step.operator.state);

function mergedInputsOf({ id, unit, inputs }: WorkflowVertex): Flow[] {
  const instanceOf = (task: string): number => Number(task.slice(task.lastIndexOf('#') + 1));
  return inputs.flatMap((flow) => {
    const { parallelism } = flow.from.unit;
    if (parallelism * unit.parallelism <= MAX_CHANNELS) return flow;
    const groups = Math.min(parallelism, unit.parallelism);
    return instanceOf(flow.from.id) % groups === instanceOf(id) % groups
      ? { ...flow, rate: flow.rate * groups }
      : [];
  });
}

function networkOf(nodes: NodeModel[], network: Network, needsBroker: boolean): Omit<Problem, 'operators'> {
  const link = (from: string, to: string, { delayMs, mbps }: Path): Link => ({
    from,
    to,
    latency: delayMs,
    ...(mbps < Infinity && { bandwidth: bytesPerMs(mbps) }),
  });
  const isStar = network.isStar(nodes);
  const hasBroker = isStar || needsBroker;
  const devices: Device[] = nodes.map(({ id, capacity }) => ({ id, capacity }));
  const brokerLinks = hasBroker ? nodes.map((node) => link(node.id, BROKER, network.toBroker(node))) : [];
  if (hasBroker) devices.push({ id: BROKER });
  if (isStar) return { devices, links: brokerLinks };
  const pairs = nodes.flatMap((to, i) =>
    nodes.slice(0, i).map((from) => link(from.id, to.id, network.between(from, to))),
  );
  // A node sends only what its own tasks emit, so no path leads through a third node.
  return { devices, links: [...pairs, ...brokerLinks], direct: true };
}
