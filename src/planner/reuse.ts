// What a search before a change still says about the problem after it.
import type { EarlierSearch } from './dagstar.js';
import { findConfig, type Model } from './model.js';
import type { Change } from './problem.js';

export function hasSameOperators(a: Model, b: Model): boolean {
  return (
    a.operators.length === b.operators.length && a.operators.every(({ id }, at) => id === b.operators[at]!.id)
  );
}

export function translator(before: Model, after: Model): EarlierSearch['translate'] {
  const indexes = new Map(after.devices.map((id, index) => [id, index]));
  const devices = before.devices.map((id) => indexes.get(id) ?? -1);
  return (operator, choice) => {
    const { device, implementation } = before.operators[operator]!.configs[choice]!;
    return findConfig(after.operators[operator]!, devices[device]!, implementation);
  };
}

/** Whether no plan can be cheaper after `change` than before it, nor newly possible. */
export function onlyWorsens(before: Model, change: Change): boolean {
  if ('scale' in change) return change.by >= 1;
  // Without a device, traffic may take a slower but wider route, and so let a cheaper plan fit.
  return 'leave' in change && before.flows.length === 0;
}
