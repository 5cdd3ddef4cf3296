import { quote } from './fields.js';
import { PlanningError, type Change, type Join, type Operator, type Problem } from './problem.js';
import { assertChange } from './validate.js';

/** Returns the problem after `change`, and leaves the given one as it was. */
export function applyChange(problem: Problem, change: Change): Problem {
  assertChange(change);
  if ('scale' in change) return scale(problem, change.scale, change.by);
  return 'leave' in change ? leave(problem, change.leave) : join(problem, change);
}

function checkKnown(among: { id: string }[], kind: string, id: string): void {
  if (!among.some((each) => each.id === id))
    throw new PlanningError(`the change names an unknown ${kind} ${quote(id)}`);
}

const costsOf = ({ costs }: Operator): [string, number][] => Object.entries(costs ?? {});

function scale(problem: Problem, id: string, by: number): Problem {
  checkKnown(problem.operators, 'operator', id);
  const scaled = (operator: Operator): Operator => ({
    ...operator,
    costs: Object.fromEntries(costsOf(operator).map(([device, cost]) => [device, cost * by])),
    configurations: operator.configurations?.map((config) => ({ ...config, cost: config.cost * by })),
  });
  return { ...problem, operators: problem.operators.map((each) => (each.id === id ? scaled(each) : each)) };
}

function leave(problem: Problem, id: string): Problem {
  checkKnown(problem.devices, 'device', id);
  return {
    ...problem,
    devices: problem.devices.filter((device) => device.id !== id),
    links: problem.links?.filter(({ from, to }) => from !== id && to !== id),
    operators: problem.operators.map((operator) => ({
      ...operator,
      costs: Object.fromEntries(costsOf(operator).filter(([device]) => device !== id)),
      configurations: operator.configurations?.filter(({ device }) => device !== id),
    })),
  };
}

function join(problem: Problem, { join: id, links, costs, capacity }: Join): Problem {
  if (problem.devices.some((device) => device.id === id)) {
    throw new PlanningError(`device ${quote(id)} cannot join: it is already there`);
  }
  const newCosts = new Map(Object.entries(costs ?? {}));
  for (const operator of newCosts.keys()) checkKnown(problem.operators, 'operator', operator);
  return {
    ...problem,
    devices: [...problem.devices, { id, capacity }],
    links: [...(problem.links ?? []), ...links],
    operators: problem.operators.map((operator) => {
      const cost = newCosts.get(operator.id);
      return cost === undefined ? operator : { ...operator, costs: { ...operator.costs, [id]: cost } };
    }),
  };
}
