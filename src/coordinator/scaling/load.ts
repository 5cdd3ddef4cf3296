// What a region's offered input asks of its units, at any number of instances. As in DS2 (Kalavri and others, OSDI
// 2018), rates are carried down from the logs, so a step behind a bottleneck is judged by the input that it will get.
import { type Service, taskUtilisation, threadShare } from '../../model/task.js';
import { sum } from '../../platform/collections.js';
import { ownerOf } from '../../api/keys.js';

/** A main thread also receives input and takes checkpoints, so its tasks cannot have more of it than this. */
export const FULL_THREAD = 0.9;

export interface KeyShares {
  /** By key group: its share of the input. */
  groups: number[];
  hottest: { key: string; share: number };
}

export interface MeasuredUnit {
  id: string;
  inputs: { from: string; broadcast?: boolean }[];
  /** The node of each instance. */
  nodes: string[];
  /** Tuples a second that the instances handle. */
  throughput: number;
  /** Results for each input. */
  selectivity: number;
  service: Service;
  /** Absent if input is spread evenly. */
  keys?: KeyShares;
}

export interface MeasuredRegion {
  /** By source or buffer: the tuples a second that reach its log. */
  offered: ReadonlyMap<string, number>;
  /** The operators and sinks, each after its inputs. */
  units: MeasuredUnit[];
  /** By node: the share of its main thread that all tasks use, those of other regions too. */
  threadUse: ReadonlyMap<string, number>;
}

/** Tuples a second: those that the instances divide among them, and those that each one gets. */
export interface Demand {
  divided: number;
  broadcast: number;
}

/** The tuples a second that each of `instances` would get. */
export function instanceRates(
  { keys }: MeasuredUnit,
  { divided, broadcast }: Demand,
  instances: number,
): number[] {
  const rates = Array<number>(instances).fill(broadcast + (keys ? 0 : divided / instances));
  keys?.groups.forEach((share, group) => (rates[ownerOf(group, instances)]! += share * divided));
  return rates;
}

/** Each unit's demand, if it has the number of instances that `choose` gives. A unit passes on only what it can handle. */
export function demandsOf(
  { offered, units }: MeasuredRegion,
  choose: (unit: MeasuredUnit, demand: Demand) => number = ({ nodes }) => nodes.length,
): Map<MeasuredUnit, Demand> {
  const outputs = new Map(offered);
  const demands = new Map<MeasuredUnit, Demand>();
  for (const unit of units) {
    const demand = { divided: 0, broadcast: 0 };
    for (const { from, broadcast } of unit.inputs)
      demand[broadcast ? 'broadcast' : 'divided'] += outputs.get(from) ?? 0;
    const rates = instanceRates(unit, demand, choose(unit, demand));
    // The busiest instance holds back the input of the others.
    const handled =
      sum(rates, (rate) => rate) / Math.max(1, taskUtilisation(Math.max(...rates), unit.service));
    outputs.set(unit.id, handled * unit.selectivity);
    demands.set(unit, demand);
  }
  return demands;
}

/** By node: the share of its main thread that the region's demand and the other regions ask for. */
export function threadLoadsOf(region: MeasuredRegion): Map<string, number> {
  const loads = new Map(region.threadUse);
  for (const [unit, demand] of demandsOf(region)) {
    const rates = instanceRates(unit, demand, unit.nodes.length);
    const total = sum(rates, (rate) => rate);
    const unmet = total > 0 ? 1 - unit.throughput / total : 0;
    unit.nodes.forEach((node, i) =>
      loads.set(node, loads.get(node)! + threadShare(unmet * rates[i]!, unit.service)),
    );
  }
  return loads;
}

/** Calls take longer on a full main thread, which is then the limit however many may be in flight. */
export const isOnFullThread = ({ nodes }: MeasuredUnit, { threadUse }: MeasuredRegion): boolean =>
  nodes.some((node) => threadUse.get(node)! > FULL_THREAD);
