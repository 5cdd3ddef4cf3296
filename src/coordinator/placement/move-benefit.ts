// Decides when conditions have changed enough to plan again, and whether a better plan is worth the move.
import { sum } from '../../platform/collections.js';
import type { Path } from '../../transport/links.js';
import type { Forecast } from './forecast.js';
import { differs, type Network } from './network.js';
import type { Locations } from './placer.js';
import type { NodeModel } from './node-model.js';
import { placedAt, type WorkflowVertex } from './workflow.js';

const COST_SHIFT = { factor: 10, minMs: 0.1 };
const MAX_PAIRED_NODES = 64;
/** A move must repay the latency that its pause adds within this time. */
const HORIZON_MS = 60_000;
const PAUSE = { ms: 300, crossings: 8, msPerKey: 0.01 };
/** Less than this is within the error of the measurements. */
const MIN_GAIN = { ms: 5, share: 0.2 };
const MAX_REMAINING_LOAD = 0.8;

const inMs = (ms: number): string => `${Number(ms.toPrecision(3))} ms`;
const percent = (share: number): string => `${Math.round(100 * share)}%`;
const describe = ({ delayMs, mbps }: Path): string =>
  inMs(delayMs) + (mbps < Infinity ? ` at ${Number(mbps.toPrecision(2))} Mbit/s` : '');

/** The links and costs from which a plan was made. */
export class Baseline {
  private readonly links = new Map<string, Path>();
  private readonly costs = new Map<string, number>();

  constructor(tasks: WorkflowVertex[], locations: Locations, nodes: NodeModel[], network: Network) {
    const hasRemote = nodes.some(({ local }) => !local);
    for (const [i, to] of nodes.entries()) {
      if (hasRemote) this.links.set(`the link from ${to.id} to the broker`, network.toBroker(to));
      for (const from of nodes.length <= MAX_PAIRED_NODES ? nodes.slice(0, i) : []) {
        if (network.areAlike([from, to])) continue;
        this.links.set(`the link between ${from.id} and ${to.id}`, network.between(from, to));
      }
    }
    for (const task of tasks)
      this.costs.set(task.id, placedAt(task, locations.get(task.id)!).choice.serviceMs);
  }

  /** Describes the first link that has changed enough to justify a new plan. */
  linkChangeSince(before: Baseline): string | undefined {
    for (const [name, now] of this.links) {
      const then = before.links.get(name);
      if (then && differs(now, then)) return `${name} went from ${describe(then)} to ${describe(now)}`;
    }
    return undefined;
  }

  costChangeSince(before: Baseline): string | undefined {
    for (const [task, now] of this.costs) {
      const then = before.costs.get(task) ?? now;
      const [low, high] = [Math.min(now, then), Math.max(now, then)];
      if (high >= COST_SHIFT.factor * low && high > COST_SHIFT.minMs)
        return `the cost of ${task} went from ${inMs(then)} to ${inMs(now)}`;
    }
    return undefined;
  }
}

export const describeOverload = ({ fullest }: Forecast): string =>
  `${fullest.name} is asked for ${percent(fullest.share)} of what it may give`;

/** How long a move pauses a region: for a final checkpoint, a deployment and the transfer of its state. */
export const pauseMs = (farthestMs: number, keys: number): number =>
  PAUSE.ms + PAUSE.crossings * farthestMs + PAUSE.msPerKey * keys;

export interface Gain {
  text: string;
  /** The gain is larger than the links' jitter could explain. */
  isClear: boolean;
}

/** The overload that is shed by going from `now` to `next`, if that is enough to move for. */
export function reliefOf(now: Forecast, next: Forecast): Gain | undefined {
  const [load, nextLoad] = [now.fullest.share, next.fullest.share];
  if (load <= 1 || nextLoad > MAX_REMAINING_LOAD * load) return undefined;
  return { text: `the highest load falls from ${percent(load)} to ${percent(nextLoad)}`, isClear: true };
}

/** The latency that is saved by going from `now` to `next`, if that outweighs the pause. */
export function speedUpOf(
  now: Forecast,
  next: Forecast,
  { pausedMs, jitterMs }: Record<'pausedMs' | 'jitterMs', number>,
): Gain | undefined {
  if (next.fullest.share > Math.max(1, now.fullest.share)) return undefined;

  // Unaffected sinks are left out, since they would dilute the gain.
  const changed = [...now.costs].filter(([sink, ms]) => Math.abs(ms - next.costs.get(sink)!) > ms / 100);
  const [before, after] = [sum(changed, ([, ms]) => ms), sum(changed, ([sink]) => next.costs.get(sink)!)];
  // A tuple that arrives during the pause waits for half of it, on average.
  const toRepay = (changed.length * pausedMs ** 2) / 2 / HORIZON_MS;
  if (before - after < Math.max(toRepay, MIN_GAIN.ms, MIN_GAIN.share * before)) return undefined;
  const [from, to] = [before / changed.length, after / changed.length];
  return {
    text: `the predicted latency falls from ${inMs(from)} to ${inMs(to)}`,
    isClear: from - to > jitterMs,
  };
}
