// How much of each limit a switch may fill. The gaps between these targets and the limits keep a node from flapping.
import type { Knapsack, Outcome } from './knapsack.js';
import type { LinkLoad } from './link-load.js';
import { isLink } from './pricing.js';

export const LINK_THRESHOLD = 0.95;
/** The share of each limit that a downgrade aims for, and the share that an upgrade may fill. */
export const DOWNGRADE_TARGET = 0.96;
const UPGRADE_TARGET = 0.93;
/** The same for links, whose bandwidth is itself an estimate. An upgrade under settled conditions leaves more room. */
const LINK_TARGET = { downgrade: 0.9, upgrade: 0.87, settled: 0.75 };
/** Under settled conditions, an upgrade must gain this share of its task's latency. */
const SETTLED_GAIN = 0.25;

/** The same problem, with room left on each link for its catch-up, as far as any choice can leave it. */
export function leavingRoom(knapsack: Knapsack, links: readonly LinkLoad[]): Knapsack {
  const limitOf = ({ name, catchUp }: LinkLoad): number =>
    Math.min(
      LINK_THRESHOLD,
      Math.max(LINK_THRESHOLD - catchUp, knapsack.leastOf(name) / LINK_TARGET.downgrade),
    );
  return knapsack.withLimits(Object.fromEntries(links.map((link) => [link.name, limitOf(link)])));
}

/** The least latency well within the limits, with margins if possible, or else just within them, or else the least overload. */
export function bestRelief(knapsack: Knapsack, withMargins: Knapsack): Outcome {
  for (const [problem, linkTarget] of [
    [withMargins, LINK_TARGET.downgrade],
    [knapsack, DOWNGRADE_TARGET],
  ] as const) {
    const outcome = problem.solve(
      (resource, limit) =>
        (resource === 'ram' ? 1 : isLink(resource) ? linkTarget : DOWNGRADE_TARGET) * limit,
    );
    if (outcome.fits) return outcome;
  }
  return knapsack.solve((_, limit) => limit);
}

/** The least latency that leaves room even at the recent peak of cost and rate. */
export function bestUpgrade(present: Knapsack, isSettled: boolean): Outcome {
  const knapsack = present.atPeak();
  const linkTarget = isSettled ? LINK_TARGET.settled : LINK_TARGET.upgrade;
  return knapsack.solve(
    (resource, limit) =>
      Math.max((isLink(resource) ? linkTarget : UPGRADE_TARGET) * limit, knapsack.use[resource]!),
    isSettled ? SETTLED_GAIN : undefined,
  );
}
