// Turns estimates and rates into what each choice would cost.
import { linkUtilisation, transferMs } from '../model/link.js';
import { queueingMs } from '../model/queue.js';
import { callShare, threadShare } from '../model/task.js';
import { type Classifier, cpuMsOf, type Estimate, estimateOf } from './classifier.js';
import type { Demand } from './demand.js';
import { type LinkLoad, reachOf } from './link-load.js';
import type { Candidate, LinkName, LinkReading, TaskReading, TupleCost } from './observation.js';
import type { Profiles } from './profile.js';

/** In cores, in cores, in bytes, and for each link as a share of it. */
export type Resource = 'cpu' | 'mainThread' | 'ram' | LinkName;
export type Use = Record<Resource, number>;

export const isLink = (resource: Resource): resource is LinkName => resource.startsWith('the ');

export interface Price extends TupleCost {
  name: string;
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
}

export interface PricingContext {
  classifier: Classifier;
  links: readonly LinkLoad[];
  /** Tuples a second, for all of a step's tasks on this node. */
  stepRates: ReadonlyMap<string, number>;
  /** How much longer computing takes, because other programs share the cores. */
  slowdown: number;
}

/** Smaller differences in use, as a share and in cores, are noise: no switch is made for them. */
const NOISE = { share: 0.15, cores: 0.005, linkShare: 0.05 };
/** An irreversible switch discards state, so it must save at least this many cores. */
const MIN_IRREVERSIBLE_SAVING = 0.05;

/** A profile is the best of several rounds on an idle device, so live work costs about this much more. */
const UNTRIED_COST = 1.25;
/** The share of its calls in flight that a task may keep using, and that it may switch to using. */
const CALL_THRESHOLD = { keep: 0.95, adopt: 0.85 };
/** The wait of a task that is over that threshold, for each multiple of its capacity. It outweighs any usual penalty. */
const FALLING_BEHIND_MS = 60_000;
/** A fuller link is the concern of its limit. Its queue is priced at this utilisation. */
const MAX_QUEUE_UTILISATION = 0.9;

const responseMs = (estimate: Estimate, slowdown = 1): number =>
  (cpuMsOf(estimate) / estimate.threads) * slowdown + estimate.waitMs;

/** The paper's baseline: the implementations that are profiled, the fastest on an idle device first. */
export function rankWhenIdle(
  task: TaskReading,
  tasks: readonly TaskReading[],
  profiles: Profiles,
  links: readonly LinkReading[],
): (TupleCost & { name: string })[] {
  function profiled({ step, implementation }: TaskReading, name = implementation): Estimate | undefined {
    const profile = profiles.get(step)?.get(name);
    return profile && estimateOf(profile);
  }
  const msPerByte = links.map(({ name, mbps }) => transferMs(reachOf(name, tasks, profiled)(task), mbps));
  const timed = task.candidates.flatMap(({ name, penaltyMs, irreversible }) => {
    const estimate = profiled(task, name);
    if (!estimate || (irreversible && name !== task.implementation)) return [];
    const [serviceMs, { emittedBytes }] = [responseMs(estimate), estimate];
    const latencyMs = serviceMs + emittedBytes * Math.max(0, ...msPerByte) + penaltyMs;
    return { name, latencyMs, serviceMs, cpuMs: cpuMsOf(estimate), emittedBytes };
  });
  return timed.sort((a, b) => a.latencyMs - b.latencyMs);
}

function withoutNoise(price: Price, { use: current }: Price): Price {
  const use = { ...price.use };
  for (const [resource, amount] of Object.entries(current) as [Resource, number][]) {
    if (resource === 'ram') continue;
    const saving = amount - use[resource]!;
    // Sizes are exact, so any growth on a link counts.
    const isNoise = isLink(resource)
      ? saving > 0 && saving <= NOISE.linkShare * amount
      : Math.abs(saving) <= Math.max(NOISE.share * amount, NOISE.cores);
    if (isNoise) use[resource] = amount;
  }
  return { ...price, use };
}

/** Gives `undefined` while nothing is known of the implementation in use. */
export function priceTask(
  task: TaskReading,
  demand: Demand,
  context: PricingContext,
): PricedTask | undefined {
  const { classifier, links, stepRates, slowdown } = context;
  const rate = demand.perSecond;
  const inUse = classifier.estimate(task.step, task.implementation);
  if (!inUse) return undefined;

  const shareOf = (link: LinkLoad, tuples: number, bytes: number): number =>
    linkUtilisation(tuples * bytes * link.reach(task), link.mbps * link.count);

  /** The queue depends on the other tasks' choices, so it is priced as if the step's other tasks chose the same. */
  const linkMs = (link: LinkLoad, { emittedBytes }: Estimate): number => {
    const serviceMs = transferMs(emittedBytes * link.reach(task), link.mbps);
    const others = link.utilisation - shareOf(link, stepRates.get(task.step)!, inUse.emittedBytes);
    const utilisation = Math.min(
      MAX_QUEUE_UTILISATION,
      Math.max(0, others) + shareOf(link, stepRates.get(task.step)!, emittedBytes),
    );
    const variability = { arrivalVariability: demand.variability, serviceVariability: 0 };
    return serviceMs + queueingMs({ serviceMs, utilisation, servers: link.count, ...variability });
  };

  /** An implementation that has not run is taken to have the same limit as the one in use. */
  const callWaitMs = (name: string, estimate: Estimate, serviceMs: number): number => {
    const servers = classifier.concurrencyOf(task.step, name) ?? task.concurrency ?? Infinity;
    if (servers === Infinity) return 0;
    const utilisation = callShare(rate, { ...estimate, serviceMs, concurrency: servers });
    const threshold = name === task.implementation ? CALL_THRESHOLD.keep : CALL_THRESHOLD.adopt;
    if (utilisation > threshold) return FALLING_BEHIND_MS * utilisation;
    return queueingMs({ ...task, serviceMs, utilisation, servers });
  };

  const priceOf = ({ name, penaltyMs, stateBytes }: Candidate, estimate: Estimate): Price => {
    const serviceMs = responseMs(estimate, slowdown);
    const onLinksMs = Math.max(0, ...links.map((link) => linkMs(link, estimate)));
    return {
      name,
      penaltyMs,
      serviceMs,
      emittedBytes: estimate.emittedBytes,
      cpuMs: cpuMsOf(estimate) * (estimate.tuples > 0 ? 1 : UNTRIED_COST),
      latencyMs: callWaitMs(name, estimate, serviceMs) + serviceMs + onLinksMs + penaltyMs,
      peak: estimate.peak * demand.peak,
      use: {
        cpu: (rate * cpuMsOf(estimate)) / 1_000,
        mainThread: threadShare(rate, estimate),
        ram: Math.round(estimate.ramBytes + stateBytes),
        ...Object.fromEntries(links.map((link) => [link.name, shareOf(link, rate, estimate.emittedBytes)])),
      },
    };
  };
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
  return { id: task.id, rate, current, alternatives };
}
