// A problem, checked and turned into the indexed form that the algorithms work on.
import { atMost, quote, quoteSome } from './fields.js';
import { Network, type Routes } from './network.js';
import { LIMITS, PlanningError } from './problem.js';
import type { Configuration, Edge, Operator, Problem, Resources } from './problem.js';
import { assertProblem } from './validate.js';

export interface Config {
  device: number;
  implementation: string | undefined;
  cost: number;
  /** By the index of the resource. */
  load: readonly number[];
  /** The index of its output factor among the operator's `outputFactors`. */
  size: number;
}

/** An operator of the problem, with its configurations and edges. */
export interface Vertex {
  id: string;
  index: number;
  /** Sorted by device. */
  configs: Config[];
  /** By device: the index of its first configuration there, or -1. */
  firstOn: Int32Array;
  inputs: Arc[];
  outputs: Arc[];
  /** The distinct output factors of its configurations. */
  outputFactors: number[];
  /** How much `sum` counts this operator's own `R`. */
  weight: number;
  /** The weighted number of paths from here to the end: how often `sum` counts this operator's cost. */
  paths: number;
  blocking: boolean | undefined;
}

/** An edge of the problem, with the routes that its tuples take. */
export interface Arc {
  index: number;
  from: Vertex;
  to: Vertex;
  /** By the `size` of the sender's configuration. */
  routes: Routes[];
  /** Bytes per unit of time, also by `size`. */
  traffic: number[];
  hopCost: number;
  weight: number;
}

export interface Model {
  devices: string[];
  /** The resources that some device limits. */
  resources: string[];
  /** At `device * resources.length + resource`. */
  capacity: Float64Array;
  network: Network;
  /** In topological order. */
  operators: Vertex[];
  sinks: Vertex[];
  arcs: Arc[];
  /** The edges whose traffic a link might be too narrow for. */
  flows: Arc[];
}

/** The name of the resource that a plain number stands for. */
const PLAIN_RESOURCE = 'load';

export function compile(problem: Problem): Model {
  assertProblem(problem);
  const links = problem.links ?? [];
  const edges = problem.edges ?? [];
  if (problem.operators.length === 0) throw new PlanningError('the problem has no operators');

  const devices = problem.devices.map(({ id }) => id);
  const deviceIndex = indexOf(devices, 'device');
  const findDevice = (id: string, user: () => string): number => {
    const index = deviceIndex.get(id);
    if (index === undefined) throw new PlanningError(`${user()} names an unknown device ${quote(id)}`);
    return index;
  };
  const wires = links.map(({ from, to, latency, bandwidth = Infinity }) => {
    const link = (): string => `the link from ${quote(from)} to ${quote(to)}`;
    return { from: findDevice(from, link), to: findDevice(to, link), latency, bandwidth };
  });
  const network = new Network(devices.length, wires, problem.direct);

  const resources = limitedResources(problem);
  const capacity = Float64Array.from(
    problem.devices.flatMap((d) => amounts(d.capacity, resources, Infinity)),
  );

  const ids = problem.operators.map(({ id }) => id);
  const declared = indexOf(ids, 'operator');
  let configCount = 0;
  const operators = topologicalOrder(ids, edges).map((id, index) => {
    const operator = problem.operators[declared.get(id)!]!;
    const usualLoad = loadOf(id, operator.load, resources);
    const sizes = new Map<number, number>();
    const sizeOf = (factor = 1): number => sizes.get(factor) ?? sizes.set(factor, sizes.size).size - 1;
    const user = (): string => `operator ${quote(id)}`;
    const configOf = (device: string, cost: number, more?: Configuration): Config => ({
      device: findDevice(device, user),
      implementation: more?.implementation,
      cost,
      load: more?.load === undefined ? usualLoad : loadOf(id, more.load, resources),
      size: sizeOf(more?.outputFactor),
    });
    const costs = operator.costs ?? {};
    const configs = Object.keys(costs).map((device) => configOf(device, costs[device]!));
    for (const each of operator.configurations ?? []) configs.push(configOf(each.device, each.cost, each));
    atMost((configCount += configs.length), LIMITS.configurations, 'configurations');
    return vertex(operator, index, configs, [...sizes.keys()], devices);
  });

  const byId = new Map(operators.map((operator) => [operator.id, operator]));
  const sizedEdges = edges.reduce((sum, { from }) => sum + byId.get(from)!.outputFactors.length, 0);
  atMost(sizedEdges * (devices.length + links.length), LIMITS.work, 'edges × (devices + links)');
  const arcs = edges.map(
    ({ from, to, bytes = 0, rate = 0, weight = 1, hopCost = problem.hopCost ?? 0 }, index) => {
      const sizes = byId.get(from)!.outputFactors.map((factor) => bytes * factor);
      const routes = sizes.map((size) => network.routesFor(size));
      const traffic = sizes.map((size) => rate * size);
      const arc = { index, from: byId.get(from)!, to: byId.get(to)!, routes, traffic, hopCost, weight };
      arc.from.outputs.push(arc);
      arc.to.inputs.push(arc);
      return arc;
    },
  );
  for (const operator of operators.toReversed()) {
    const { id, outputs } = operator;
    operator.weight = problem.operators[declared.get(id)!]!.weight ?? (outputs.length === 0 ? 1 : 0);
    operator.paths = outputs.reduce((paths, { to, weight }) => paths + weight * to.paths, operator.weight);
    if (operator.paths > LIMITS.pathWeight) {
      throw new PlanningError(`the paths from operator ${quote(id)} weigh over ${LIMITS.pathWeight}`);
    }
  }

  const sinks = operators.filter(({ outputs }) => outputs.length === 0);
  const flows = network.hasBandwidths ? arcs.filter((arc) => arc.traffic.some((bytes) => bytes > 0)) : [];
  const model = { devices, resources, capacity, network, operators, sinks, arcs, flows };
  checkConnected(model);
  return model;
}

/** The time that a tuple on `arc` takes between two devices, from a sender whose configuration has that `size`. */
export function delay(arc: Arc, size: number, from: number, to: number): number {
  return from === to ? 0 : arc.hopCost + arc.routes[size]!.from(from)[to]!;
}

/** The indexes of an operator's configurations on one device. */
export function configsOn({ configs, firstOn }: Vertex, device: number): number[] {
  const found = [];
  for (let c = firstOn[device]!; c >= 0 && configs[c]?.device === device; c++) found.push(c);
  return found;
}

/** The index of a configuration, or -1. */
export function findConfig(operator: Vertex, device: number, implementation: string | undefined): number {
  return (
    configsOn(operator, device).find((c) => operator.configs[c]!.implementation === implementation) ?? -1
  );
}

/** The devices on which any of `operators` can run. */
export function hostsOf(operators: readonly Vertex[]): number[] {
  const hosts = new Set<number>();
  for (const { configs, firstOn } of operators) {
    if (hosts.size === firstOn.length) break;
    for (const { device } of configs) hosts.add(device);
  }
  return [...hosts];
}

function indexOf(ids: readonly string[], kind: string): Map<string, number> {
  const index = new Map(ids.map((id, at) => [id, at]));
  const repeated = ids.find((id, at) => index.get(id) !== at);
  if (repeated) throw new PlanningError(`${kind} ${quote(repeated)} is given twice`);
  return index;
}

/** The operators' ids, each after all of its predecessors. Throws an error that lists any cycle. */
function topologicalOrder(ids: readonly string[], edges: readonly Edge[]): string[] {
  const predecessors = new Map(ids.map((id) => [id, new Set<string>()]));
  for (const { from, to } of edges) {
    const what = `the edge from ${quote(from)} to ${quote(to)}`;
    const unknown = [from, to].find((id) => !predecessors.has(id));
    if (unknown) throw new PlanningError(`${what} names an unknown operator ${quote(unknown)}`);
    if (predecessors.get(to)!.has(from)) throw new PlanningError(`${what} is given twice`);
    predecessors.get(to)!.add(from);
  }

  const order = new Set<string>();
  const trail: string[] = [];
  const visit = (id: string): void => {
    if (order.has(id)) return;
    if (trail.includes(id)) {
      const cycle = [...trail.slice(trail.indexOf(id)), id].reverse();
      throw new PlanningError(`the operators form a cycle: ${cycle.map(quote).join(' -> ')}`);
    }
    trail.push(id);
    predecessors.get(id)!.forEach(visit);
    order.add(trail.pop()!);
  };
  ids.forEach(visit);
  return [...order];
}

function vertex(
  { id, blocking }: Operator,
  index: number,
  configs: Config[],
  outputFactors: number[],
  devices: string[],
): Vertex {
  if (configs.length === 0) {
    throw new PlanningError(`operator ${quote(id)} has nowhere to run: it has a cost on no device`);
  }
  configs.sort((a, b) => a.device - b.device);
  const firstOn = new Int32Array(devices.length).fill(-1);
  for (let c = configs.length - 1; c >= 0; c--) firstOn[configs[c]!.device] = c;
  for (let c = 0; c < configs.length; c++) {
    const { device } = configs[c]!;
    if (firstOn[device] !== c) checkDistinct(configs.slice(firstOn[device], c + 1), id, devices[device]!);
  }
  return {
    id,
    index,
    configs,
    firstOn,
    inputs: [],
    outputs: [],
    outputFactors,
    weight: 0,
    paths: 0,
    blocking,
  };
}

/** Checks the last of an operator's configurations on one device against those before it. */
function checkDistinct(configs: Config[], operator: string, device: string): void {
  const what = (): string => `operator ${quote(operator)} on ${quote(device)}`;
  const last = configs.at(-1)!;
  if (configs.find(({ implementation }) => implementation === last.implementation) !== last) {
    throw new PlanningError(`a configuration of ${what()} is given twice`);
  }
  if (configs.length > LIMITS.implementations) {
    throw new PlanningError(`${what()} has over ${LIMITS.implementations} implementations`);
  }
}

const named = (given: Resources = {}): Record<string, number> =>
  typeof given === 'number' ? { [PLAIN_RESOURCE]: given } : given;

function limitedResources({ devices }: Problem): string[] {
  const resources = new Set(devices.flatMap(({ capacity }) => Object.keys(named(capacity))));
  atMost(resources.size, LIMITS.resources, 'resources');
  return [...resources];
}

function amounts(given: Resources | undefined, resources: string[], otherwise: number): number[] {
  const byName = named(given);
  return resources.map((resource) => (Object.hasOwn(byName, resource) ? byName[resource]! : otherwise));
}

function loadOf(id: string, load: Resources | undefined, resources: string[]): number[] {
  // A plain number never matches a named resource, so mixing the two forms would silently leave the load unlimited.
  const names = Object.keys(named(load || {}));
  const isComparable = (resource: string): boolean =>
    (resource === PLAIN_RESOURCE) === names.includes(PLAIN_RESOURCE);
  if (names.length > 0 && resources.length > 0 && !resources.some(isComparable)) {
    throw new PlanningError(
      `the load of operator ${quote(id)} and the devices' capacities must both be numbers or both name resources`,
    );
  }
  return amounts(load, resources, 0);
}

/** Every two devices that can run an operator need a route between them. Other devices may be cut off. */
function checkConnected({ devices, network, operators }: Model): void {
  const hosts = hostsOf(operators);
  const anchor = hosts.reduce((a, b) => (network.linksAt[b]!.length > network.linksAt[a]!.length ? b : a));
  for (const start of network.isDirect ? hosts : [anchor]) {
    const times = network.routesFor(0).from(start);
    const cutOff = hosts.filter((host) => times[host] === Infinity).map((host) => devices[host]!);
    if (cutOff.length === 0) continue;
    const message = `the network is split: no route joins ${quote(devices[start]!)} to ${quoteSome(cutOff)}`;
    throw new PlanningError(message, 'split');
  }
}
