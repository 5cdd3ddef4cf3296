// Chooses the number of instances of every unit of a region, in one pass over its measurements.
import { callShare, threadShare } from '../../model/task.js';
import {
  type Demand,
  demandsOf,
  FULL_THREAD,
  instanceRates,
  isOnFullThread,
  type MeasuredRegion,
  type MeasuredUnit,
  threadLoadsOf,
} from './load.js';

/** The load that the busiest instance should have, and must have at most. The rest works off the backlog. */
const LOAD = { target: 0.75, enough: 0.95 };
/** Loads within this factor of each other count as equal. */
const TOLERANCE = 1.1;

/** A scale-in that keeps more than this share of the instances is not worth its pause, unless it reaches the minimum. */
const KEPT_SHARE = 2 / 3;

export interface Limits {
  min: number;
  max: number;
  /** How many main threads the unit's instances can use. */
  threads: number;
}

export interface Choice {
  instances: number;
  /** Tuples a second. */
  rate: number;
  serviceMs: number;
  /** The load of the busiest instance or thread, as it is and as it would be. Above 1, it falls behind. */
  before: number;
  after: number;
}

type LimitsOf = (unit: MeasuredUnit) => Limits;

/** By unit: more instances for each that cannot keep up, and that more instances would help. */
export function scaleOut(region: MeasuredRegion, limitsOf: LimitsOf): Map<string, Choice> {
  const threadLoads = threadLoadsOf(region);
  return choose(region, (unit, demand) => {
    const { max, threads } = limitsOf(unit);
    const service = isOnFullThread(unit, region) ? { ...unit.service, concurrency: undefined } : unit.service;
    const choice = sizeOf({ ...unit, service }, demand, { min: unit.nodes.length, max, threads });
    const sharesFullThread = unit.nodes.some((node) => threadLoads.get(node)! > FULL_THREAD);
    const isBehind = choice.before > (sharesFullThread ? LOAD.target : 1);
    return isBehind && choice.after * TOLERANCE < choice.before ? choice : undefined;
  });
}

/** By unit: fewer instances for each that would still have room to spare, or be no busier. */
export function scaleIn(region: MeasuredRegion, limitsOf: LimitsOf): Map<string, Choice> {
  return choose(region, (unit, demand) => {
    const { min, threads } = limitsOf(unit);
    const most = Math.min(unit.nodes.length - 1, Math.max(min, KEPT_SHARE * unit.nodes.length));
    for (let instances = min; instances <= most; instances++) {
      const choice = choiceOf(unit, demand, instances, threads);
      if (choice.after <= Math.max(LOAD.target, choice.before)) return choice;
    }
    return undefined;
  });
}

/** What a given number of instances would mean for one unit, if it is in the region. */
export function scaleTo(region: MeasuredRegion, id: string, instances: number, { threads }: Limits) {
  return choose(region, (unit, demand) =>
    unit.id === id ? choiceOf(unit, demand, instances, threads) : undefined,
  ).get(id);
}

function choiceOf(unit: MeasuredUnit, demand: Demand, instances: number, threads: number): Choice {
  const [before, after] = [
    loadOf(unit, demand, unit.nodes.length, threads),
    loadOf(unit, demand, instances, threads),
  ];
  return { instances, rate: demand.divided, serviceMs: unit.service.serviceMs, before, after };
}

function choose(
  region: MeasuredRegion,
  decide: (unit: MeasuredUnit, demand: Demand) => Choice | undefined,
): Map<string, Choice> {
  const choices = new Map<string, Choice>();
  demandsOf(region, (unit, demand) => {
    const choice = decide(unit, demand);
    if (choice) choices.set(unit.id, choice);
    return choice?.instances ?? unit.nodes.length;
  });
  return choices;
}

/**
 * The fewest instances that meet the target, or else come about as near to it as any. They are at most twice those
 * that even keys would need, unless it takes more to keep up.
 */
function sizeOf(unit: MeasuredUnit, demand: Demand, { min, max, threads }: Limits): Choice {
  const loads = Array.from({ length: Math.max(1, max - min + 1) }, (_, i) =>
    loadOf(unit, demand, min + i, threads),
  );
  const best = Math.min(...loads);
  const enough = best < 1 ? Math.max(best, LOAD.enough) : best * TOLERANCE;
  const needed = min + loads.findIndex((load) => load <= enough);
  const most = Math.max(needed, 2 * Math.ceil(loadOf(unit, demand, 1, 1)));
  const allowed = loads.slice(needed - min, most - min + 1);
  const goal = Math.max(LOAD.target, Math.min(...allowed) * TOLERANCE);
  const instances = needed + allowed.findIndex((load) => load <= goal);
  return choiceOf(unit, demand, instances, threads);
}

/** The load of the busiest instance, or of the busiest thread once the instances are spread over `threads`. */
function loadOf(unit: MeasuredUnit, demand: Demand, instances: number, threads: number): number {
  const rates = instanceRates(unit, demand, instances).sort((a, b) => b - a);
  const byThread = Array<number>(Math.min(threads, instances)).fill(0);
  for (const rate of rates) byThread[byThread.indexOf(Math.min(...byThread))]! += rate;
  return Math.max(callShare(rates[0]!, unit.service), threadShare(Math.max(...byThread), unit.service));
}
