// Whether JSON has the form of a problem or a change. What the names refer to is checked in model.ts.
import {
  amount,
  atMost,
  isAmount,
  isObject,
  list,
  name,
  object,
  onlyFields,
  quote,
  refuse,
} from './fields.js';
import { LIMITS, PlanningError, type Change, type Problem } from './problem.js';

export function assertProblem(value: unknown): asserts value is Problem {
  const problem = object(value, 'the problem');
  if (problem.version !== undefined && problem.version !== 1) refuse('the version', '1', problem.version);
  list(problem.devices, 'devices', LIMITS.devices).forEach(checkDevice);
  list(problem.links ?? [], 'links', LIMITS.links).forEach(checkLink);
  list(problem.operators, 'operators', LIMITS.operators).forEach(checkOperator);
  list(problem.edges ?? [], 'edges', LIMITS.edges).forEach(checkEdge);
  if (problem.hopCost !== undefined) amount(problem.hopCost, 'the hopCost');
  if (typeof (problem.direct ?? false) !== 'boolean') refuse('"direct"', 'true or false', problem.direct);
  const known = ['version', 'description', 'devices', 'links', 'operators', 'edges', 'hopCost', 'direct'];
  onlyFields(problem, 'the problem', known);
}

export function assertChange(value: unknown): asserts value is Change {
  const change = object(value, 'a change');
  if ('scale' in change) {
    amount(change.by, `the factor ("by") for ${quote(name(change.scale, 'the operator to scale'))}`);
    onlyFields(change, 'the change', ['scale', 'by']);
  } else if ('leave' in change) {
    name(change.leave, 'the device that leaves');
    onlyFields(change, 'the change', ['leave']);
  } else if ('join' in change) {
    const device = quote(name(change.join, 'the device that joins'));
    list(change.links, `links of ${device}`, LIMITS.links).forEach(checkLink);
    for (const [operator, cost] of Object.entries(object(change.costs ?? {}, `the costs on ${device}`))) {
      amount(cost, `the cost of operator ${quote(operator)} on ${device}`);
    }
    checkResources(change.capacity, `the capacity of device ${device}`);
    onlyFields(change, 'the change', ['join', 'links', 'costs', 'capacity']);
  } else {
    throw new PlanningError('a change must have one of "scale", "leave" and "join"');
  }
}

function checkDevice(value: unknown, index: number): void {
  const device = object(value, `devices[${index}]`);
  const what = `device ${quote(name(device.id, `the id of devices[${index}]`))}`;
  onlyFields(device, what, ['id', 'capacity']);
  checkResources(device.capacity, `the capacity of ${what}`);
}

function checkLink(value: unknown, index: number): void {
  const link = object(value, `links[${index}]`);
  const what = `the link ${ends(link, `links[${index}]`)}`;
  onlyFields(link, what, ['from', 'to', 'latency', 'bandwidth']);
  amount(link.latency, `the latency of ${what}`);
  if (link.bandwidth !== undefined && amount(link.bandwidth, `the bandwidth of ${what}`) < 1e-9) {
    refuse(`the bandwidth of ${what}`, 'at least 1e-9', link.bandwidth);
  }
}

function checkOperator(value: unknown, index: number): void {
  const operator = object(value, `operators[${index}]`);
  const what = `operator ${quote(name(operator.id, `the id of operators[${index}]`))}`;
  onlyFields(operator, what, ['id', 'costs', 'configurations', 'load', 'weight', 'blocking']);
  if (operator.weight !== undefined) amount(operator.weight, `the weight of ${what}`);
  checkResources(operator.load, `the load of ${what}`);
  if (typeof (operator.blocking ?? false) !== 'boolean') {
    refuse(`"blocking" of ${what}`, 'true or false', operator.blocking);
  }
  const costs = object(operator.costs ?? {}, `the costs of ${what}`);
  for (const device of Object.keys(costs)) {
    // There can be very many costs, so the words for an error are not put together until there is one.
    if (!isAmount(costs[device])) amount(costs[device], `the cost of ${what} on ${quote(device)}`);
  }
  for (const each of list(
    operator.configurations ?? [],
    `configurations of ${what}`,
    LIMITS.configurations,
  )) {
    checkConfiguration(each, what);
  }
}

function checkConfiguration(value: unknown, operator: string): void {
  const config = object(value, `a configuration of ${operator}`);
  const what = `${operator} on ${quote(name(config.device, `the device in a configuration of ${operator}`))}`;
  onlyFields(config, what, ['device', 'implementation', 'cost', 'load', 'outputFactor']);
  if (config.outputFactor !== undefined) amount(config.outputFactor, `the outputFactor of ${what}`);
  if (config.implementation !== undefined) name(config.implementation, `the implementation of ${what}`);
  amount(config.cost, `the cost of ${what}`);
  checkResources(config.load, `the load of ${what}`);
}

function checkEdge(value: unknown, index: number): void {
  const edge = object(value, `edges[${index}]`);
  const what = `the edge ${ends(edge, `edges[${index}]`)}`;
  const amounts = ['bytes', 'rate', 'weight', 'hopCost'];
  onlyFields(edge, what, ['from', 'to', ...amounts]);
  for (const field of amounts) if (edge[field] !== undefined) amount(edge[field], `"${field}" of ${what}`);
}

function ends({ from, to }: Record<string, unknown>, where: string): string {
  return `from ${quote(name(from, `"from" of ${where}`))} to ${quote(name(to, `"to" of ${where}`))}`;
}

function checkResources(value: unknown, what: string): void {
  if (value === undefined) return;
  if (!isObject(value)) return void amount(value, what);
  atMost(Object.keys(value).length, LIMITS.resources, `resources in ${what}`);
  for (const [resource, each] of Object.entries(value)) amount(each, `${quote(resource)} in ${what}`);
}
