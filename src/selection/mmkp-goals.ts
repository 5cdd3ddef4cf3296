// States "least latency" and "least overload" as goals for the search.
import { addTo } from './mmkp-half.js';
import { dot, relax, type PricedOption, type Relaxation } from './mmkp-relaxation.js';
import type { Goal } from './mmkp-search.js';
import type { Problem } from './problem.js';

interface GridOption {
  index: number;
  latency: number;
  use: number[];
}

/** A problem with each resource counted in whole units, so that sums are exact and equal uses are seen to be. */
export interface Grid {
  tasks: GridOption[][];
  /** In units, and above zero, but not always whole. */
  limits: number[];
  /** Every total latency is a multiple of this. Zero if there is no such number. */
  latencyStep: number;
}

/** Differences below this share of a value are rounding. */
const ROUNDING = 1e-12;
/** A limit is divided into this many units where the uses share no decimal step. */
const FINE_UNITS = 2 ** 40;
/** What doubling the limits is worth, in multiples of the worst latency. It caps prices where nothing fits. */
const EXCESS_COST = 1e3;
/** Lifts one unit over a limit above every latency. */
const FORBIDDEN = 1e30;

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));
const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const wholeUnits = (amount: number): number => Math.floor(amount + Math.min(0.5, amount * ROUNDING));

/** The largest decimal of up to six places that divides every value, or 0. */
function commonStep(values: number[]): number {
  const millionths = values.map((value) => Math.round(value * 1e6));
  const isExact = (count: number, i: number) =>
    count < 2 ** 53 && Math.abs(count - values[i]! * 1e6) <= count * 1e-15;
  return millionths.every(isExact) ? millionths.reduce(gcd, 0) / 1e6 : 0;
}

function withoutDominated(options: GridOption[]): GridOption[] {
  const isAsGood = (a: GridOption, b: GridOption) =>
    a.latency <= b.latency && a.use.every((use, r) => use <= b.use[r]!);
  return options.filter(
    (b) => !options.some((a) => isAsGood(a, b) && (a.index < b.index || !isAsGood(b, a))),
  );
}

export function gridOf({ tasks, limits }: Problem): Grid {
  const everyOption = tasks.flatMap(({ options }) => options);
  const scales = [...limits].map(([resource, limit]) => {
    const uses = everyOption.map(({ use }) => use.get(resource) ?? 0);
    const smallest = uses.reduce((least, use) => (use > 0 && use < least ? use : least), 1);
    // A limit of zero has no ratio. One far below any use admits the same choices, and ranks the others by use.
    const positive = Math.max(limit || smallest * 1e-6, 1e-100);
    const unit = commonStep(uses) || positive / FINE_UNITS;
    return { resource, unit, limit: positive / unit };
  });
  return {
    tasks: tasks.map(({ options }) =>
      withoutDominated(
        options.map(({ latency, use }, index) => ({
          index,
          latency,
          use: scales.map(({ resource, unit }) => wholeUnits((use.get(resource) ?? 0) / unit)),
        })),
      ),
    ),
    limits: scales.map(({ limit }) => limit),
    latencyStep: commonStep(everyOption.map(({ latency }) => latency)),
  };
}

/** The largest ratio of use to limit. */
export function loadOf({ tasks, limits }: Grid, picks: number[]): number {
  const chosen = tasks.map((options, task) => options.find(({ index }) => index === picks[task])!);
  return Math.max(0, ...limits.map((limit, r) => sum(chosen.map(({ use }) => use[r]!)) / limit));
}

function inShares(tasks: GridOption[][], limits: number[], latencyWeight: number): PricedOption[][] {
  return tasks.map((options) =>
    options.map(({ latency, use }) => ({
      cost: latency * latencyWeight,
      use: use.map((units, r) => units / limits[r]!),
    })),
  );
}

/** Gives each option a last entry: its weighted latency plus the price of its use. */
function vectorsOf(tasks: GridOption[][], latencyWeight: number, { prices, blend }: Relaxation) {
  const candidates = tasks.map((options) =>
    options.map(({ index, latency, use }) => ({
      option: index,
      vector: new Float64Array([latency, ...use, latency * latencyWeight + dot(prices, use)]),
    })),
  );
  const guides = candidates.map((options, task) => {
    const guide = new Float64Array(prices.length + 2);
    for (const { share, picks } of blend) addTo(guide, options[picks[task]!]!.vector, share);
    return guide;
  });
  return { candidates, guides };
}

/**
 * The least latency with no resource above `load` times its limit. Latency plus the price of use, less the
 * price of what is allowed, is never above the latency of a choice that fits: so it can join the score.
 */
export function leastLatency(grid: Grid, load: number): Goal {
  const worst = (amountOf: (option: GridOption) => number) =>
    sum(grid.tasks.map((options) => Math.max(...options.map(amountOf))));
  const scarce = grid.limits
    .map((limit, r) => ({ r, allowed: wholeUnits(limit * load) }))
    .filter(({ r, allowed }) => worst(({ use }) => use[r]!) > allowed);
  const allowed = scarce.map((resource) => resource.allowed);
  const tasks = grid.tasks.map((options) =>
    options.map((option) => ({ ...option, use: scarce.map(({ r }) => option.use[r]!) })),
  );

  const ceiling = 2 * worst(({ latency }) => latency) || 1;
  const wholes = allowed.map((units) => Math.max(1, units));
  const relaxed = relax(inShares(tasks, wholes, 1 / ceiling), allowed.map(Math.sign), EXCESS_COST);
  const prices = relaxed.prices.map((price, r) => (price * ceiling) / wholes[r]!);
  return {
    ...vectorsOf(tasks, 1, { ...relaxed, prices }),
    resources: allowed.length,
    offset: new Float64Array([0, ...allowed, dot(prices, allowed)]).map((entry) => -entry),
    weights: new Float64Array([1, ...allowed.map(() => FORBIDDEN), 1]),
    ceiling,
    cutoffAfter: (latency) => latency - Math.max(0.99 * grid.latencyStep, latency * ROUNDING * 100),
  };
}

/** The least largest ratio of use to limit. A weighted mean of the ratios is never above the largest. */
export function leastOverload({ tasks, limits }: Grid): Goal {
  const zeros = limits.map(() => 0);
  const { prices: shares, blend } = relax(inShares(tasks, limits, 0), zeros, 1);
  const prices = shares.map((share, r) => share / Math.max(1, sum(shares)) / limits[r]!);
  // The next lower ratio that a whole number of units can have, plus a little of the way back.
  const justBelow = (load: number, limit: number) =>
    (Math.ceil(load * limit * (1 - ROUNDING * 100)) - 0.99) / limit;
  return {
    ...vectorsOf(tasks, 0, { prices, blend }),
    resources: limits.length,
    offset: new Float64Array(limits.length + 2),
    weights: new Float64Array([0, ...limits.map((limit) => 1 / limit), 1]),
    ceiling: Infinity,
    cutoffAfter: (load) =>
      Math.min(load * (1 - ROUNDING * 10), Math.max(...limits.map((limit) => justBelow(load, limit)))),
  };
}

export const isWithinLimits = (load: number): boolean => load <= 1 + ROUNDING;
