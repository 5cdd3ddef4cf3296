import {
  evaluate,
  type Aggregate,
  type Change,
  type Excess,
  type Plan,
  type Problem,
} from '../../planner-service/index.js';
import { printable } from '../../platform/logger.js';
import { aligned, counted } from '../format.js';

/** A placement to show. It has the figures of a search only if the planner made it. */
export type ShownPlan = Pick<Plan, 'placement' | 'implementations'> & Partial<Plan>;

export interface ViewOptions {
  aggregate?: Aggregate;
  /** The unit of the problem's times, such as `ms`. */
  unit?: string;
}

export const figure = (value: number): string => String(Number(value.toPrecision(6)));

export function implementationsIn({ implementations = {} }: ShownPlan): Map<string, string> {
  return new Map(Object.entries(implementations));
}

/** The cost, and how sure it is that no plan is better. */
export function headline(plan: ShownPlan, cost: number, { aggregate = 'max', unit }: ViewOptions): string {
  const stated = `cost ${figure(cost)}${unit ? ` ${unit}` : ''} (${aggregate})`;
  if (plan.lowerBound === undefined) return stated;
  if (plan.optimal || plan.lowerBound >= cost) return `${stated}, optimal`;
  const stop = plan.stoppedBy ? `; stopped at the ${plan.stoppedBy} limit` : '';
  return `${stated}, not proven optimal: no plan costs less than ${figure(plan.lowerBound)}${stop}`;
}

export function planAsText(problem: Problem, plan: ShownPlan, options: ViewOptions = {}): string {
  const { aggregate } = options;
  const result = evaluate(problem, plan.placement, { aggregate, implementations: plan.implementations });
  const implementations = implementationsIn(plan);
  const rows = Object.entries(result.arrivals).map(([id, arrival]) => [
    `${result.criticalPath.includes(id) ? '*' : ' '} ${id}`,
    plan.placement[id]! + (implementations.has(id) ? ` (${implementations.get(id)})` : ''),
    figure(result.costs[id]!),
    figure(arrival),
  ]);
  return [
    ...aligned([['  operator', 'device', 'cost', 'done at'], ...rows]),
    '',
    `* critical path: ${result.criticalPath.join(' -> ')}`,
    ...result.excess.map(describeExcess),
    headline(plan, result.cost, options),
    ...(plan.ms === undefined ? [] : [`${counted(plan.iterations!, 'iteration')}, ${plan.ms.toFixed(1)} ms`]),
  ]
    .map(printable)
    .join('\n');
}

export function describeChange(change: Change): string {
  if ('scale' in change) return printable(`${change.scale} costs ${change.by} times as much`);
  return printable('leave' in change ? `${change.leave} leaves` : `${change.join} joins`);
}

function describeExcess(excess: Excess): string {
  const place = 'link' in excess ? `the link from ${excess.link.from} to ${excess.link.to}` : excess.device;
  return `over capacity: ${place} needs ${figure(excess.used)} ${excess.resource}, and has ${figure(excess.capacity)}`;
}
