// Turns a workflow and a network into the planner's input, whose size does not grow with the number of gateways.
import type { Configuration, Device, Edge, Link, Operator, Problem } from '../../planner/problem.js';
import { ensure, sum } from '../../platform/collections.js';
import { bytesPerMs } from '../../model/link.js';
import type { Path } from '../../transport/links.js';
import type { GraphStep } from '../../api/graph.js';
import { codecMs } from './forecast.js';
import type { Network } from './network.js';
import type { Locations } from './placer.js';
import { type Load, RESOURCES, type NodeModel } from './node-model.js';
import { type Flow, resultSharesOf, sharesByRate, sinksOf, type WorkflowVertex } from './workflow.js';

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
/** A penalty on crossing before the last step, so that a step which keeps the size, such as a cipher, runs first. */
const EARLY_MS = 0.005;
/** A penalty on moving, so that no task moves for nothing. */
const MOVE_MS = 0.05;
/** The least weight of an input, so that the steps on a rare path still go where they are quickest. */
const MIN_WEIGHT = 0.001;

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

  const steps = [...new Set(tasks.map(({ step }) => step))];
  const sinkWeights = sinkWeightsOf(tasks);
  // The planner applies an output's size to one edge, so it is not told of a size that carries on to the next.
  const carriedOn = new Set(
    tasks.flatMap(({ keepsSize, unit, inputs }) =>
      keepsSize && unit.kind !== 'sink' ? inputs.map(({ from }) => from) : [],
    ),
  );
  const copies = new Map<string, number>();
  for (const task of tasks) copies.set(idOf(task), (copies.get(idOf(task)) ?? 0) + 1);

  const operators = new Map<string, Operator>();
  const { hopCost: loopbackMs = 0, ...devicesAndLinks } = networkOf(nodes, network, tasks.some(isMerged));
  const edges = new Map<string, Required<Edge>>();
  for (const task of tasks) {
    const id = idOf(task);
    const operator = ensure(operators, id, () => {
      if (isMerged(task)) return { id, costs: { [BROKER]: 0 } };
      const sized = !carriedOn.has(task);
      const configurations = nodesFor(task).flatMap((node) =>
        configurationsOf(task, node, { load, locations, sized }),
      );
      return { id, configurations, blocking: isBlocking(task) };
    });
    if (sinkWeights.has(task)) operator.weight = (operator.weight ?? 0) + sinkWeights.get(task)!;
    const inputs = mergedInputsOf(task);
    const shares = resultSharesOf(inputs);
    const streamRates = new Map<GraphStep, number>();
    for (const { from, rate } of inputs) streamRates.set(from.step, (streamRates.get(from.step) ?? 0) + rate);
    for (const [index, { from, rate, bytes }] of inputs.entries()) {
      const edge = ensure(edges, `${idOf(from)} ${id}`, () => {
        // Its weight scales an edge down to its part of the stream, so the penalty is that of the whole stream.
        const streamRate = streamRates.get(from.step)! * task.unit.parallelism;
        const earlyMs = EARLY_MS * (1 - steps.indexOf(task.step) / steps.length);
        const hopCost =
          loopbackMs + codecMs(bytes) + earlyMs + (TRAFFIC_MS_PER_MB_A_SECOND * streamRate * bytes) / 1e6;
        return { from: idOf(from), to: id, bytes, rate: 0, weight: 0, hopCost };
      });
      edge.rate += (traffic * rate) / 1_000;
      edge.weight += Math.max(shares[index]!, MIN_WEIGHT / inputs.length) / copies.get(id)!;
    }
  }
  return {
    version: 1,
    description:
      'Times are in ms, mainThread and cpu in cores, and ram in MB. A run solves it with --aggregate sum.',
    ...devicesAndLinks,
    operators: [...operators.values()],
    edges: [...edges.values()],
  };
}

/** Every sink step counts the same, however rare its results. Its tasks divide that weight by their rates. */
function sinkWeightsOf(tasks: WorkflowVertex[]): Map<WorkflowVertex, number> {
  return new Map(
    [...sinksOf(tasks).values()].flatMap((own) =>
      sharesByRate(own).map((share, i) => [own[i]!, share] as const),
    ),
  );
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
  { load: share, locations, sized }: { load: number; locations: Locations | undefined; sized: boolean },
): Configuration[] {
  const current = locations?.get(task.id)?.node ?? node.id;
  return task.choicesOn(node).map(({ implementation, latencyMs, penaltyMs, outputFactor, load }) => ({
    device: node.id,
    ...(implementation !== undefined && { implementation }),
    cost: latencyMs + penaltyMs + (current === node.id ? 0 : MOVE_MS),
    load: scaled(load, share),
    ...(sized && outputFactor !== 1 && { outputFactor }),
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
  const devices: Device[] = nodes.map(({ id, capacity }) => ({ id, capacity }));
  const tree = needsBroker ? undefined : network.treeOf(nodes);
  if (tree) {
    const loopbackMs = 2 * network.toBroker(nodes[0]!).delayMs;
    const ends = new Set(tree.flatMap(({ from, to }) => [from, to]));
    for (const { id } of nodes) ends.delete(id);
    return {
      devices: [...devices, ...[...ends].map((id) => ({ id }))],
      links: tree.map(({ from, to, delayMs = 0, mbps = Infinity }) => link(from, to, { delayMs, mbps })),
      hopCost: loopbackMs,
    };
  }
  const isStar = network.isStar(nodes);
  const hasBroker = isStar || needsBroker;
  const brokerLinks = hasBroker ? nodes.map((node) => link(node.id, BROKER, network.toBroker(node))) : [];
  if (hasBroker) devices.push({ id: BROKER });
  if (isStar) return { devices, links: brokerLinks };
  const pairs = nodes.flatMap((to, i) =>
    nodes.slice(0, i).map((from) => link(from.id, to.id, network.between(from, to))),
  );
  // A node sends only what its own tasks emit, so no path leads through a third node.
  return { devices, links: [...pairs, ...brokerLinks], direct: true };
}
