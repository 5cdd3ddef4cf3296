// Turns estimates and rates into what each choice would cost.
import { type Classifier, cpuMsOf, type Estimate, estimateOf } from './classifier.js';
import type { Demand } from './demand.js';
import type { Candidate, Limits, TaskReading } from './observation.js';
import type { Profile } from './profile.js';

/** In cores, in cores, in bytes and in Mbit/s. */
export const RESOURCES = ['cpu', 'mainThread', 'ram', 'uplink'] as const;
export type Resource = (typeof RESOURCES)[number];
export type Use = Record<Resource, number>;

export interface Price {
  name: string;
  /** Response time, time on the uplink and penalty. */
  latencyMs: number;
  penaltyMs: number;
  use: Use;
  /** Its CPU use at the highest recent rate and cost, as a multiple of `use`. */
  peak: number;
}

export interface PricedTask {
  id: string;
  /** Tuples a second. */
  rate: number;
  current: Price;
  alternatives: Price[];
  /** What it now sends straight to the uplink. */
  sentMbps: number;
}

export interface PricingContext {
  classifier: Classifier;
  limits: Limits;
  /** How much longer computing takes, because other programs share the cores. */
  slowdown: number;
}

/** Smaller differences in use, as a share and in cores, are noise: no switch is made for them. */
const NOISE = { share: 0.15, cores: 0.005 };
/** An irreversible switch discards state, so it must save at least this many cores. */
const MIN_IRREVERSIBLE_SAVING = 0.05;

const megabits = (bytes: number): number => (bytes * 8) / 1e6;

function latencyOf(estimate: Estimate, uplinkGain: number, { uplinkMbps = Infinity }: Limits, slowdown = 1) {
  const transferMs = (1_000 * megabits(estimate.emittedBytes * uplinkGain)) / uplinkMbps;
  return (cpuMsOf(estimate) / estimate.threads) * slowdown + estimate.waitMs + transferMs;
}

/** The paper's baseline: the implementation with the least latency on an idle device, if any is profiled. */
export function fastestWhenIdle(
  { candidates, implementation, uplink }: TaskReading,
  profiles: ReadonlyMap<string, Profile> | undefined,
  limits: Limits,
): string | undefined {
  const timed = candidates.flatMap(({ name, penaltyMs, irreversible }) => {
    const profile = profiles?.get(name);
    if (!profile || (irreversible && name !== implementation)) return [];
    return { name, ms: latencyOf(estimateOf(profile), uplink.eventual, limits) + penaltyMs };
  });
  return timed.sort((a, b) => a.ms - b.ms)[0]?.name;
}

function withoutNoise(price: Price, { use: current }: Price): Price {
  const use = { ...price.use };
  for (const resource of ['cpu', 'mainThread', 'uplink'] as const) {
    const noise = Math.max(NOISE.share * current[resource], resource === 'uplink' ? 0 : NOISE.cores);
    if (Math.abs(use[resource] - current[resource]) <= noise) use[resource] = current[resource];
  }
  return { ...price, use };
}

/** Gives `undefined` while nothing is known of the implementation in use. */
export function priceTask(
  task: TaskReading,
  demand: Demand,
  context: PricingContext,
): PricedTask | undefined {
  const { classifier, limits, slowdown } = context;
  const rate = demand.perSecond;
  const inUse = classifier.estimate(task.step, task.implementation);
  if (!inUse) return undefined;

  const priceOf = ({ name, penaltyMs, stateBytes }: Candidate, estimate: Estimate): Price => ({
    name,
    penaltyMs,
    latencyMs: latencyOf(estimate, task.uplink.eventual, limits, slowdown) + penaltyMs,
    peak: estimate.peak * demand.peak,
    use: {
      cpu: (rate * cpuMsOf(estimate)) / 1_000,
      mainThread: (rate * estimate.mainThreadMs) / 1_000,
      ram: Math.round(estimate.ramBytes + stateBytes),
      uplink: rate * megabits(estimate.emittedBytes * task.uplink.eventual),
    },
  });
  const current = priceOf(
    task.candidates.find(({ name }) => name === task.implementation)!,
    inUse,
  );
  const lastResort = (price: Price): Price => ({
    ...price,
    latencyMs: 2 * current.latencyMs + price.penaltyMs + 1,
  });

  const alternatives = task.candidates.flatMap((candidate) => {
    if (candidate.name === task.implementation) return [];
    const estimate = classifier.estimate(task.step, candidate.name);
    // If the step's other implementations have profiles, this one has none because it failed on the samples.
    if (!estimate && classifier.isProfiled(task.step)) return [];
    if (!candidate.irreversible) {
      // An implementation that could not be profiled is priced as free but slow, so it is tried only when CPU runs short.
      const untried = { ...inUse, mainThreadMs: 0, offThreadMs: 0 };
      return withoutNoise(
        estimate ? priceOf(candidate, estimate) : lastResort(priceOf(candidate, untried)),
        current,
      );
    }
    const price = lastResort(priceOf(candidate, estimate ?? inUse));
    const relieves =
      price.use.ram < current.use.ram || price.use.cpu < current.use.cpu - MIN_IRREVERSIBLE_SAVING;
    return relieves ? withoutNoise(price, current) : [];
  });
  const sentMbps = rate * megabits(inUse.emittedBytes * task.uplink.direct);
  return { id: task.id, rate, current, alternatives, sentMbps };
}
