// Decides when conditions have changed enough to plan again, and whether a better plan is worth the move.
import { sum } from '../../platform/collections.js';
import type { Path } from '../../transport/links.js';
import { percent } from '../figures.js';
import type { Forecast, ResourceLoad } from './forecast.js';
import { differs, type Network } from './network.js';
import type { Locations } from './placer.js';
import type { NodeModel } from './node-model.js';
import { placedAt, type WorkflowVertex } from './workflow.js';

/** A task's figure has shifted if it changes by this factor, and by the least amount for its kind. */
const SHIFT_FACTOR = 1.25;
const FIGURES = {
  cost: { least: 0.3, unit: 'ms' },
  rate: { least: 1, unit: 'a second' },
  'input size': { least: 100, unit: 'bytes' },
};
type Figures = Record<keyof typeof FIGURES, number>;
const MAX_PAIRED_NODES = 64;
/** A move must repay the latency that its pause adds within this time. */
const HORIZON_MS = 60_000;
const PAUSE = { ms: 300, crossings: 8, msPerKey: 0.01 };
/** Less than this is within the error of the measurements. */
const MIN_GAIN = { ms: 1, share: 0.05 };
const MAX_REMAINING_LOAD = 0.8;

const rounded = (value: number): number => Number(value.toPrecision(3));
const inMs = (ms: number): string => `${rounded(ms)} ms`;
const describe = ({ delayMs, mbps }: Path): string =>
  inMs(delayMs) + (mbps < Infinity ? ` at ${Number(mbps.toPrecision(2))} Mbit/s` : '');

/** The links and costs from which a plan was made. */
export class Baseline {
  private readonly links = new Map<string, Path>();
  private readonly figures = new Map<string, Figures>();

  constructor(tasks: WorkflowVertex[], locations: Locations, nodes: NodeModel[], network: Network) {
    const hasRemote = nodes.some(({ local }) => !local);
    for (const [i, to] of nodes.entries()) {
      if (hasRemote) this.links.set(`the link from ${to.id} to the broker`, network.toBroker(to));
      for (const from of nodes.length <= MAX_PAIRED_NODES ? nodes.slice(0, i) : []) {
        if (network.areAlike([from, to])) continue;
        this.links.set(`the link between ${from.id} and ${to.id}`, network.between(from, to));
      }
    }
    for (const task of tasks) {
      const { latencyMs } = placedAt(task, locations.get(task.id)!).choice;
      this.figures.set(task.id, {
        cost: latencyMs,
        rate: task.rate,
        'input size': task.inputs[0]?.bytes ?? 0,
      });
    }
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
    for (const [task, figures] of this.figures) {
      for (const [name, { least, unit }] of Object.entries(FIGURES)) {
        const [then, now] = [before.figures.get(task) ?? figures, figures].map(
          (of) => of[name as keyof Figures],
        ) as [number, number];
        const [low, high] = [Math.min(now, then), Math.max(now, then)];
        if (high > SHIFT_FACTOR * low && high > low + least)
          return `the ${name} of ${task} went from ${rounded(then)} ${unit} to ${rounded(now)} ${unit}`;
      }
    }
    return undefined;
  }
}

export const describeOverload = ({ name, share }: ResourceLoad): string =>
  `${name} is asked for ${percent(share)} of what it may give`;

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
  // An overload that the move leaves as it is must not hide one that it cures.
  const highest = (of: Forecast, other: Forecast): number => {
    const shares = new Map(other.loads.map(({ name, share }) => [name, share]));
    return (
      of.loads.find(({ name, share }) => Math.abs(share - (shares.get(name) ?? 0)) > share / 100)?.share ?? 0
    );
  };
  const [load, nextLoad] = [highest(now, next), highest(next, now)];
  if (load <= 1 || next.excess >= now.excess || nextLoad > MAX_REMAINING_LOAD * load) return undefined;
  return { text: `the highest load falls from ${percent(load)} to ${percent(nextLoad)}`, isClear: true };
}

/** The latency that is saved by going from `now` to `next`, if that outweighs the pause. */
export function speedUpOf(
  now: Forecast,
  next: Forecast,
  { pausedMs, jitterMs }: Record<'pausedMs' | 'jitterMs', number>,
): Gain | undefined {
  if (next.excess > now.excess) return undefined;

  // Unaffected sinks are left out, since they would dilute the gain.
  const changed = [...now.tails].filter(([sink, ms]) => Math.abs(ms - next.tails.get(sink)!) > ms / 100);
  const [before, after] = [sum(changed, ([, ms]) => ms), sum(changed, ([sink]) => next.tails.get(sink)!)];
  // A tuple that arrives during the pause waits for half of it, on average.
  const toRepay = (changed.length * pausedMs ** 2) / 2 / HORIZON_MS;
  if (before - after < Math.max(toRepay, MIN_GAIN.ms, MIN_GAIN.share * before)) return undefined;
  const [from, to] = [before / changed.length, after / changed.length];
  return {
    text: `the predicted p95 latency falls from ${inMs(from)} to ${inMs(to)}`,
    isClear: from - to > jitterMs,
  };
}

/** A plan that crosses the network less, with room to spare and no sink the slower, takes a detour away. */
export function shortcutOf(now: Forecast, next: Forecast): Gain | undefined {
  const hasRoom = next.loads.every(({ kind, share }) => kind === 'task' || share < MAX_REMAINING_LOAD);
  const isAsQuick = [...now.tails].every(([sink, ms]) => next.tails.get(sink)! <= ms);
  if (next.crossings >= now.crossings || !hasRoom || !isAsQuick) return undefined;
  return { text: 'a detour is no longer needed', isClear: true };
}
