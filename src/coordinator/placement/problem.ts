// A workflow on a network, as the planner takes it. Its size does not grow with the number of gateways.
import type { Configuration, Device, Edge, Link, Operator, Problem } from '../../planner/problem.js';
import { sum } from '../../platform/collections.js';
import { bytesPerMs, type Path } from '../../transport/links.js';
import { codecMs } from './forecast.js';
import type { Network } from './network.js';
import type { Seats } from './placer.js';
import { type Load, RESOURCES, type Site } from './site.js';
import { type Flow, type WorkflowVertex } from './workflow.js';

/** No node can have this name. */
export const BROKER = '(broker)';
/** The nodes whose copies of `onEach` steps are planned around one by one. The rest count as one. */
const SAMPLED_COPIES = 8;
/** For each task, the nearest nodes that are considered, beside those that are in use. */
const NEAREST_SITES = 12;
/** Two parallel steps with more channels than this are joined by fewer and fuller edges. */
const MAX_CHANNELS = 64;
/** Charged for traffic, so that of two equally quick plans the one that sends less is chosen. */
const TOLL_MS_PER_MB_A_SECOND = 1;
/** Charged for leaving a seat, so that no task moves for nothing. */
const MOVE_MS = 0.05;

export interface Framing {
  /** Where tasks are now. */
  locations?: Seats;
  /** The shares of the load and of the traffic that must fit. */
  load?: number;
  traffic?: number;
}

export function problemOf(tasks: WorkflowVertex[], network: Network, framing: Framing = {}): Problem {
  const { locations, load = 1, traffic = 1 } = framing;
  const copied = [...new Set(tasks.flatMap(({ unit }) => unit.copyOn ?? []))];
  const { sites, sitesFor } = shortlist(tasks, network, copied.slice(0, SAMPLED_COPIES), locations);
  const listed = new Set(sites.map(({ id }) => id));
  const isFolded = ({ unit }: WorkflowVertex): boolean => !!unit.copyOn && !listed.has(unit.copyOn);
  const idOf = (task: WorkflowVertex): string => (isFolded(task) ? `${task.step.name}@(others)` : task.id);

  const operators = new Map<string, Operator>();
  const edges = new Map<string, Required<Edge>>();
  for (const task of tasks) {
    const id = idOf(task);
    if (isFolded(task)) operators.set(id, { id, costs: { [BROKER]: 0 } });
    else {
      const configurations = sitesFor(task).flatMap((site) => configurationsOf(task, site, load, locations));
      operators.set(id, { id, configurations, blocking: isBlocking(task) });
    }
    for (const { from, rate, bytes } of thinned(task)) {
      const key = `${idOf(from)} ${id}`;
      if (!edges.has(key))
        edges.set(key, { from: idOf(from), to: id, bytes, rate: 0, hopCost: codecMs(bytes) });
      edges.get(key)!.rate += (traffic * rate) / 1_000;
      edges.get(key)!.hopCost += (TOLL_MS_PER_MB_A_SECOND * rate * bytes) / 1e6;
    }
  }
  return {
    version: 1,
    description:
      'Times are in ms, mainThread and cpu in cores, and ram in MB. A run solves it with --aggregate sum.',
    ...networkOf(sites, network, tasks.some(isFolded)),
    operators: [...operators.values()],
    edges: [...edges.values()],
  };
}

/** Local nodes share their machine. This is the share of the load that it can carry, however that is spread. */
export function machineShare(tasks: WorkflowVertex[]): number {
  const bound = tasks.filter(({ sites }) => sites.every(({ local }) => local));
  const shareOf = (resource: 'cpu' | 'ram'): number =>
    sum(bound, (task) => {
      const site = task.sites[0]!;
      return Math.min(...task.choicesOn(site).map(({ load }) => load[resource])) / site.capacity[resource];
    });
  return 1 / Math.max(1, shareOf('cpu'), shareOf('ram'));
}

function shortlist(
  tasks: WorkflowVertex[],
  network: Network,
  sampled: string[],
  locations: Seats | undefined,
) {
  const needed = new Set<Site>();
  for (const { id, unit, sites } of tasks) {
    const node = unit.copyOn ?? (sites.length === 1 ? sites[0]!.id : locations?.get(id)?.node);
    const site = sites.find((each) => each.id === node);
    if (site && (!unit.copyOn || sampled.includes(site.id))) needed.add(site);
  }
  const byNearness = (a: Site, b: Site): number => network.leg(a).delayMs - network.leg(b).delayMs;
  for (const { unit, sites } of tasks) {
    if (unit.copyOn) continue;
    const count = network.isShaped ? Infinity : Math.max(NEAREST_SITES, unit.parallelism);
    for (const site of sites.toSorted(byNearness).slice(0, count)) needed.add(site);
  }
  return {
    sites: [...needed],
    sitesFor: ({ sites }: WorkflowVertex) => sites.filter((site) => needed.has(site)),
  };
}

function configurationsOf(
  task: WorkflowVertex,
  site: Site,
  share: number,
  locations: Seats | undefined,
): Configuration[] {
  const seat = locations?.get(task.id)?.node ?? site.id;
  return task.choicesOn(site).map(({ implementation, serviceMs, penaltyMs, load }) => ({
    device: site.id,
    ...(implementation !== undefined && { implementation }),
    cost: serviceMs + penaltyMs + (seat === site.id ? 0 : MOVE_MS),
    load: scaled(load, share),
  }));
}

const scaled = (load: Load, share: number): Load =>
  Object.fromEntries(RESOURCES.map((resource) => [resource, load[resource] * share])) as Load;

const isBlocking = ({ step }: WorkflowVertex): boolean =>
  step.inputs.length > 1 || (step.kind === 'operator' && !!step.operator.state);

function thinned({ id, unit, inputs }: WorkflowVertex): Flow[] {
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

function networkOf(sites: Site[], network: Network, needsBroker: boolean): Omit<Problem, 'operators'> {
  const link = (from: string, to: string, { delayMs, mbps }: Path): Link => ({
    from,
    to,
    latency: delayMs,
    ...(mbps < Infinity && { bandwidth: bytesPerMs(mbps) }),
  });
  const isStar = network.isStar(sites);
  const hasBroker = isStar || needsBroker;
  const devices: Device[] = sites.map(({ id, capacity }) => ({ id, capacity }));
  const legs = hasBroker ? sites.map((site) => link(site.id, BROKER, network.leg(site))) : [];
  if (hasBroker) devices.push({ id: BROKER });
  if (isStar) return { devices, links: legs };
  const pairs = sites.flatMap((to, i) =>
    sites.slice(0, i).map((from) => link(from.id, to.id, network.between(from, to))),
  );
  // A node passes on only what its own tasks emit, so no way leads through a third.
  return { devices, links: [...pairs, ...legs], direct: true };
}
