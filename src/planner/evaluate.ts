import { Draft, withSlack } from './draft.js';
import { quote } from './fields.js';
import { compile, configsOn, findConfig, type Vertex } from './model.js';
import { PlanningError, type Aggregate, type Placement, type Problem } from './problem.js';

/** A limit that a placement breaks. */
export type Excess = { used: number; capacity: number } & (
  { device: string; resource: string } | { link: { from: string; to: string }; resource: 'bandwidth' }
);

export interface Evaluation {
  cost: number;
  /** Each operator's `R`, with predecessors listed first. */
  arrivals: Record<string, number>;
  /** Each operator's own cost where it is placed. */
  costs: Record<string, number>;
  /** The time that a tuple spends on each edge, in the problem's order. */
  delays: { from: string; to: string; delay: number }[];
  /** The operators on the slowest path from a source to a sink, under either aggregate. */
  criticalPath: string[];
  excess: Excess[];
}

export interface EvaluateOptions {
  aggregate?: Aggregate;
  /** By operator. Without an entry: the unnamed configuration on its device, or else the cheapest there. */
  implementations?: Record<string, string>;
}

/** Works out what a placement costs, whether or not it fits. */
export function evaluate(problem: Problem, placement: Placement, options: EvaluateOptions = {}): Evaluation {
  const model = compile(problem);
  const draft = new Draft(model, options.aggregate ?? 'max');
  const devices = new Map(Object.entries(placement));
  const implementations = new Map(Object.entries(options.implementations ?? {}));
  for (const operator of model.operators) {
    draft.set(
      operator,
      choiceOf(operator, model.devices, devices.get(operator.id), implementations.get(operator.id)),
    );
    devices.delete(operator.id);
  }
  const [unknown] = devices.keys();
  if (unknown !== undefined)
    throw new PlanningError(`the placement names an unknown operator ${quote(unknown)}`);

  const byOperator = (value: (operator: Vertex) => number): Record<string, number> =>
    Object.fromEntries(model.operators.map((operator) => [operator.id, value(operator)]));
  return {
    cost: draft.cost(),
    arrivals: byOperator(({ index }) => draft.arrivals[index]!),
    costs: byOperator((operator) => draft.configOf(operator).cost),
    delays: model.arcs.map((arc) => ({ from: arc.from.id, to: arc.to.id, delay: draft.delayOn(arc) })),
    criticalPath: criticalPath(new Draft(model, 'max').setAll(draft.choices)),
    excess: excessOf(draft),
  };
}

function choiceOf(operator: Vertex, devices: string[], id?: string, implementation?: string): number {
  const what = `operator ${quote(operator.id)}`;
  if (typeof id !== 'string') throw new PlanningError(`the placement gives no device for ${what}`);
  const device = devices.indexOf(id);
  if (device < 0) throw new PlanningError(`${what} is placed on an unknown device ${quote(id)}`);
  const [cheapest] = configsOn(operator, device).sort(
    (a, b) => operator.configs[a]!.cost - operator.configs[b]!.cost,
  );
  if (cheapest === undefined) throw new PlanningError(`${what} cannot run on ${quote(id)}`);
  const choice = findConfig(operator, device, implementation);
  if (choice >= 0) return choice;
  if (implementation === undefined) return cheapest;
  throw new PlanningError(`${what} has no implementation ${quote(implementation)} on ${quote(id)}`);
}

function criticalPath(draft: Draft): string[] {
  draft.cost();
  const arrival = ({ index }: Vertex): number => draft.arrivals[index]!;
  const path = [greatest(draft.model.sinks, arrival)];
  while (path[0]!.inputs.length > 0) {
    path.unshift(greatest(path[0]!.inputs, (arc) => arrival(arc.from) + draft.delayOn(arc)).from);
  }
  return path.map(({ id }) => id);
}

const greatest = <T>(items: T[], by: (item: T) => number): T =>
  items.reduce((a, b) => (by(b) > by(a) ? b : a));

export function excessOf(draft: Draft): Excess[] {
  const { devices, resources, capacity, network } = draft.model;
  const onDevices = Array.from(draft.used, (used, at): Excess => {
    const device = devices[Math.floor(at / resources.length)]!;
    return { device, resource: resources[at % resources.length]!, used, capacity: capacity[at]! };
  });
  const onLinks = Array.from(draft.traffic(), ([index, used]): Excess => {
    const { from, to, bandwidth } = network.links[index]!;
    return {
      link: { from: devices[from]!, to: devices[to]! },
      resource: 'bandwidth',
      used,
      capacity: bandwidth,
    };
  });
  return [...onDevices, ...onLinks].filter(({ used, capacity }) => used > withSlack(capacity));
}
